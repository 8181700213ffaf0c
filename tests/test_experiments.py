from experiments import demo
from tests.problems import scalars


def test_the_demo_trains_and_logs_every_way(tmp_path, capsys):
    demo.main(tmp_path, epochs=3)
    output = capsys.readouterr().out
    assert all(name in output for name, *_ in demo.WAYS)
    errors = [scalars(run)["validation/error_rate"][-1][1] for run in tmp_path.iterdir()]
    assert len(errors) == len(demo.WAYS)
    assert max(errors) < 0.2
