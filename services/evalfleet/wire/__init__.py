"""Between evalfleet's objects and gRPC: messages, status codes and connections."""
