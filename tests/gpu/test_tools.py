def test_the_examples_agree_with_the_recording(check_examples, nvcc):
    said = check_examples(
        nvcc("steps"), *"launch=100 graph=5 memory threads=400 finish".split(), launches=2105
    )
    assert "call cudaMalloc(devPtr=0x" in said and "marker begin main" in said
    assert "symbol load add(int*)" in said
