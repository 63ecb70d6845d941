"""The page of the fleet, in a real browser."""

import secrets
import shutil
from pathlib import Path

import pytest
from driver import dense_model, sources, tune
from raw_api import HARDWARE, VERSION, Api, Call
from selenium import webdriver
from selenium.webdriver.common.by import By

TAG = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in (
        "--headless",
        "--no-sandbox",  # It has none for root, and loads only our page.
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        f"--user-data-dir={tmp_path_factory.mktemp('browser')}",
    ):
        options.add_argument(flag)
    driver = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, driver) as opened:
        yield opened


def sections(browser):
    return {
        section.find_element(By.TAG_NAME, "h2").text: [
            [cell.text for cell in row.find_elements(By.TAG_NAME, "td")]
            for row in section.find_elements(By.CSS_SELECTOR, "tbody tr")
        ]
        for section in browser.find_elements(By.TAG_NAME, "section")
    }


def test_it_shows_the_fleet_and_names_stay_text(service, browser):
    service.serve()
    service.work()
    sources(dense_model(), *service.flags)
    api = Api(service.address)
    key = {"workload": f"</code>{TAG}", "target": "cpu:<b>", "threads": 1}
    api.call("AddMisses", build_id=secrets.token_hex(16), misses=[{"key": key}])
    tune("--missing", "--trials", 3, "--no-early-stop", *service.flags)
    for rows, builds in ((4, 1), (5, 1), (2, 3)):
        for _ in range(builds):
            sources(dense_model(rows, path=f"{rows}{TAG}.onnx"), *service.flags)
    hello = {"name": TAG.encode(), "hardware": HARDWARE, "version": VERSION}
    worker, client = Call(api, "Work"), Call(api, "Measure")
    worker.ask(hello=hello | {"id": secrets.token_hex(16), "device": b"&amp;"})
    client.ask(hello=hello | {"background": True})

    browser.get(f"http://{service.site}/")
    shown = sections(browser)
    worker.drop()
    client.drop()
    assert [TAG, "&amp;", "test", "", "0"] in shown["Workers"]
    assert [[row[0], row[2]] for row in shown["Runs under way"]] == [[TAG, "background"]]
    assert [row[1] for row in shown["Misses"]] == [f"{rows}{TAG}.onnx" for rows in (2, 5, 4)]
    ((workload, _, target, cause, _),) = shown["Misses that cannot be tuned"]
    assert (workload, target) == (key["workload"], "cpu:<b>, 1 thread") and "<b>" in cause
    total, best = shown["What tuning has gained"]
    assert total[1:3] == ["1", "3"] and best[0].startswith("matmul [16,64]")
    assert browser.find_elements(By.CSS_SELECTOR, "img, script, td b") == []
    width = "return document.documentElement.scrollWidth - document.documentElement.clientWidth"
    assert browser.execute_script(width) == 0


def test_names_are_only_for_those_who_could_list_them(service, browser, level):
    service.serve_with_tls()
    sources(dense_model(path="secret.onnx"), "--target", level, *service.flags_of("read"))
    tokens = {role: Path(f"keys/{role}.token").read_text().strip() for role in ("read", "worker")}
    for token in ("", "guess", tokens["worker"]):
        status, page = service.get("/", Authorization=f"Bearer {token}")
        assert status == 200 and "secret" not in page and "matmul" not in page
    assert "secret" in service.get("/", Authorization=f"Bearer {tokens['read']}")[1]

    browser.get(f"http://{service.site}/")
    assert "Misses" not in sections(browser)
    assert "1\nmisses open" in browser.find_element(By.CLASS_NAME, "figures").text
    link = browser.find_element(By.LINK_TEXT, "Sign in").get_attribute("href")
    browser.get(link.replace("//", f"//me:{tokens['read']}@"))
    browser.get(f"http://{service.site}/")
    assert [row[1] for row in sections(browser)["Misses"]] == ["secret.onnx"]


def test_the_own_user_sees_names_unless_another_site_has_asked(service, level):
    service.serve()
    sources(dense_model(path="secret.onnx"), "--target", level, *service.flags)
    assert "secret" in service.get("/")[1]
    assert "secret" in service.get("/", Host="localhost")[1]
    assert "secret" not in service.get("/", Host="elsewhere.example")[1]
    assert service.get("/nothing")[0] == 404
