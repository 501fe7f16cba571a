import re

from tests.support import cli, python


def test_the_first_example_checks_its_result_and_prints_a_true_table(context):
    table = python("examples/first.py").stdout
    assert re.search(r"smooth +100 ", table)
    assert re.search(r"host→device in kernel/upload +16\.8 MB ", table)
    assert "102 commands, all timed" in table


def test_life_checks_its_result_on_two_queues(context):
    table = python("examples/life.py", 256, 6).stdout
    assert re.search(r"life +24 ", table)
    assert re.search(r"device→host +6 ", table)
    assert "Downloads ran beside kernels for" in table


def test_the_slow_example_gives_one_result_with_its_faults_and_without(context):
    with_one, without = (python("examples/slow_start.py", fixed).stdout for fixed in (1, 3))
    assert with_one == without
    assert "units of heat" in without


def test_the_matrix_product_is_explained_at_its_own_lines(context, tmp_path):
    said = cli("explain", "-o", tmp_path, "examples/matmul.py", 32, 2).stdout
    assert "Multiplied 2 pairs" in said
    assert re.search(r"matmul\.py:19 +32,768 +393\.2 kB +131\.1 kB +128 B", said)
