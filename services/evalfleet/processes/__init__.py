"""What a parent process and its children share: pipes, memory and a common end."""
