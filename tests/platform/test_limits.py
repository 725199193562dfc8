"""What is too large is refused before it is expanded, and no credential is kept or shown."""

from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab import FOLDER, TRAINABLE, cli, run_here, start, sweep_of, write_sweep
from simtune import InputError
from simtune.credentials import has_login, public_address, redact
from simtune.engine.execution import Execution
from simtune.store.store import Store

HEAD = f"trainable: {TRAINABLE}\nconfig: {{}}\n"
SECRET = "hunter2-hunter2"


def aliases(first, each):
    """Thirty levels of ten aliases each."""
    levels = (f"a{n}: &a{n} {each.format(', '.join([f'*a{n - 1}'] * 10))}" for n in range(1, 30))
    return "\n".join([f"a0: &a0 {first}", *levels])


def searching(space):
    return f"search: {{sampler: grid, space: {{{space}}}}}"


TOO_MUCH = {
    "size": ("# " + "x" * 2**18, "256 KiB at most"),
    "lists": (aliases("[x]", "[{}]"), "over 100,000 values"),
    "merges": (aliases("{x: 1}", "{{<<: [{}]}}").replace("a29: &a29", "z:"), "over 100,000 values"),
    "loop": ("a: &a [*a]", "an alias holds itself"),
    "depth": ("a: " + "[" * 1000 + "]" * 1000, "nested over 40 deep"),
    "dots": ("a" + ".a" * 400 + ": 1", "nested over 40 deep"),
    "cells": (f"grid: {{{', '.join(f'k{n}: [1, 2]' for n in range(40))}}}", "may have 10,000"),
    "seeds": (f"seeds: {list(range(1001))}", "at most 1000"),
    "models": (f"grid: {{pause: {list(range(21))}}}\nseeds: {list(range(1000))}", "have 20,000"),
    "trials": ("search: {trials: 10001}", "10,000 trials at most"),
    "studies": (
        f"grid: {{pause: {list(range(11))}}}\n"
        "search: {trials: 10000, space: {train.rate: {low: 0, high: 1}}}",
        "100,000 in all",
    ),
    "name": (f"name: {'x' * 256}", "255 characters at most"),
    "points": (searching("train.steps: {low: 1, high: 1000000000000}"), "100,000 points at most"),
}


@pytest.mark.parametrize("what", TOO_MUCH)
def test_beyond_a_limit_a_sweep_is_refused(tmp_path, what):
    text, message = TOO_MUCH[what]
    (path := tmp_path / "sweep.yaml").write_text(f"{HEAD}{text}\n")
    outcome = cli("plan", path)
    assert outcome.status == 2 and outcome.err.startswith(f"error: {path}")
    assert message in outcome.err


@pytest.mark.parametrize(
    "home",
    [
        f"s3://key:{SECRET}@bucket/store",
        f"s3://key:a/{SECRET}@bucket",
        f"s3://bucket?secret_key={SECRET}",
        f"ftp://me:{SECRET}@host/store",
    ],
)
def test_a_home_with_credentials_is_refused_without_showing_them(home):
    outcome = cli("status", "--home", home)
    assert outcome.status == 2 and "AWS_SECRET_ACCESS_KEY" in outcome.err
    assert SECRET not in outcome.err


@pytest.mark.parametrize(
    "sections",
    [
        {"config": {"note": f"https://me:{SECRET}@host/file"}},
        {"runtime_env": {"env_vars": {"HF_TOKEN": SECRET, "THREADS": 1}}},
        {"runtime_env": {"env_var": {"HF_TOKEN": SECRET}}},
        {"tracking": {"url": f"postgresql://host/db?password={SECRET}"}},
        {"tracking": f"http://me:{SECRET}@host"},
    ],
)
def test_an_error_shows_no_credential(tmp_path, sections):
    outcome = cli("plan", write_sweep(tmp_path, **sections))
    assert outcome.status == 2 and SECRET not in outcome.err


CHATTY = """
import os
from dataclasses import replace
from lab.recipe import Lab

class Chatty(Lab):
    def graph(self, *arguments):
        graph = super().graph(*arguments)
        model = replace(graph.model, kind="chat", build="talker:build")
        return replace(graph, model=model, rows=())

def build(settings, workspace):
    print("logging in with", os.environ["HF_TOKEN"])
    raise OSError(f"{os.environ['MY_INDEX']} refused {os.environ['HF_TOKEN']}")
"""


def test_no_credential_reaches_the_store(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", f"hf-{SECRET}")
    monkeypatch.setenv("MY_INDEX", f"https://me:{SECRET}@host/simple")
    (tmp_path / "talker.py").write_text(CHATTY)
    uri = f"postgresql://me:{SECRET}@host/db?password={SECRET}"
    sections = {"tracking": {"uri": uri}, "runtime_env": {"env_vars": {"OTHER": SECRET}}}
    driver = start(write_sweep(tmp_path, trainable="talker:Chatty", **sections), tmp_path / "home")
    while job := driver.next_job():
        driver.report(job.key, Execution(job, capture=True).step())
    record = driver.write_record(running=False)
    assert record.tracking == "postgresql://host/db"
    assert "https://host/simple refused *** (talker.py, line " in record.cells[0].message
    stored = "".join(p.read_text() for p in (tmp_path / "home").rglob("*") if p.is_file())
    assert "logging in with ***" in stored and SECRET not in stored


@given(st.text(min_size=1).map("p{}".format), st.sampled_from(["host", "host:5432/db"]))
def test_no_part_of_a_password_stays_in_a_recorded_address(password, rest):
    assert public_address(f"postgresql://me:{password}@{rest}") == f"postgresql://{rest}"
    assert public_address(f"mysql://{rest}?password={quote(password)}") == f"mysql://{rest}"
    assert public_address("sqlite:////a:b@c/mlflow.db") == "sqlite:////a:b@c/mlflow.db"


def test_a_home_is_a_folder_a_file_uri_or_s3(tmp_path):
    run_here(sweep_of(), (tmp_path / "a b").as_uri())
    assert Store(tmp_path / "a b").sweep_names() == ["lab"]
    with pytest.raises(InputError, match="give a folder, or s3://"):
        Store("https://host/store")


@pytest.mark.parametrize(
    "login", ["postgresql://u:ab/cd@", "postgresql://u:12/cd@", "https://u:a#b?c@", "https://tok@"]
)
def test_a_password_may_hold_any_character(login):
    bare = f"{login.partition('//')[0]}//host/db"
    assert has_login(f"{login}host/db") and public_address(f"{login}host/db") == bare
    assert redact(f"at {login}host/db, a@b") == f"at {bare}, a@b"
    assert not has_login("https://host:80/model@main")


def test_a_secret_is_masked_by_the_end_of_its_name(monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "long-enough")
    assert redact("it is long-enough") == "it is ***"


def test_a_runtime_env_that_ray_refuses_is_not_shown(tmp_path):
    env = {"pip": ["secret-package"], "uv": ["y"], "py_modules": [str(FOLDER)]}
    said = cli("run", write_sweep(tmp_path, runtime_env=env), "--home", tmp_path)
    assert said.status == 2 and "only one of" in said.err and "secret" not in said.err
