from tests.support.slow import slow_entries


def test_each_line_of_slow_txt_names_something_that_exists():
    """Or a slow test that was renamed would join the quick ones unnoticed."""
    stale = [
        (path, name)
        for path, name in slow_entries()
        if not path.exists() or (name and f"def {name}(" not in path.read_text())
    ]
    assert not stale
