def test_a_wrong_command_line_exits_with_2(kernscope):
    assert "Usage:" in kernscope("record", status=2).stderr


def test_the_demo_names_its_ranges(kernscope, query):
    kernscope("demo", "-o", "out")
    assert query("SELECT count(*) FROM markers WHERE name IN ('step', 'prepare batch')") == [(40,)]
