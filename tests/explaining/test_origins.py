from benchlib.explaining import origins

KERNEL = """
kernel void k(global const float *input, global float *output) {
    float value = input[get_global_id(0)] * %s;
    output[get_global_id(0)%s] = value;
}
"""


def test_of_two_variants_in_a_file_the_more_alike_is_taken(tmp_path):
    script, other = tmp_path / "app.py", tmp_path / "other.py"
    script.write_text(f'OLD = """{KERNEL % ("%s", "")}"""\nNEW = """{KERNEL % ("%s", " + %d")}"""')
    other.write_text("x = 1\n")
    (tmp_path / "original.cl").write_text("#define GENERATED\n" + KERNEL % ("2.0f", " + 1"))
    origins.note(tmp_path, map(str, [other, tmp_path / "gone.cl", script]))
    places = origins.Places(tmp_path, is_edited=False)
    assert [str(places.of(line)) for line in (1, 4, 5)] == [
        "kernel.cl:1",
        f"{script}:9",
        f"{script}:10",
    ]
