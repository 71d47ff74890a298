def test_a_wrong_command_line_exits_with_2(kernscope):
    assert "Usage:" in kernscope("record", status=2).stderr
