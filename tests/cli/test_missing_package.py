from voxlens.cli import _doctor, main


def test_doctor_names_the_extra_that_has_a_missing_package(monkeypatch, capsys):
    monkeypatch.setitem(_doctor._PACKAGES, "absent_module", "dask")
    main(["doctor", "--device", "host"])
    assert 'missing. Run: pip install "voxlens[dask]"' in capsys.readouterr().out
