"""The live page, in a browser."""

import re
import shutil
import signal
from types import SimpleNamespace

import pytest
from helpers import eventually, http_call
from playwright.sync_api import expect, sync_playwright

from psilink import Client
from psilink.testbed import free_ports, node, running_nodes

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
expect.set_options(timeout=30_000)
ROOF = "<b>roof</b>"


@pytest.fixture(scope="module")
def testbed():
    ports = free_ports(6)
    with (
        running_nodes(ports, drivers={"wall": "virtual", ROOF: "virtual:8x24:2"}) as nodes,
        Client(nodes[0].target) as client,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield SimpleNamespace(ports=ports, nodes=nodes, client=client, browser=browser)


@pytest.fixture
def page(testbed):
    page, errors = testbed.browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(f"http://127.0.0.1:{testbed.ports[1]}/")
    expect(page.locator("#surfaces tr")).to_have_count(2)
    yield page
    page.close()
    assert not errors


def plotted(page, name, what):
    return page.evaluate(f"document.getElementById('{name}').{what}")


def sent_by_a_click(page):
    with page.expect_request("**/v1/play") as request:
        page.click("#once")
    assert request.value.response().status == 200
    return request.value.post_data_json


def test_the_figures_and_pictures_are_those_of_the_chosen_surfaces_last_map(testbed, page, maps):
    testbed.client.send(maps(count=1), bits=4, symbols=31, irs="wall")
    testbed.client.send(maps("los", 1, (8, 24), 2), bits=2, symbols=17, irs=ROOF)
    expect(page.locator("#last")).to_contain_text(re.compile("16x16.* in 31 symbols"))
    page.select_option("[name=irs]", ROOF)
    expect(page.locator("#last")).to_contain_text(re.compile("8x24.* in 17 symbols"))
    picture = page.locator("#applied .hm image").bounding_box()
    assert picture["width"] / picture["height"] == pytest.approx(3, rel=0.03)
    assert page.locator("#surfaces b").count() == 0


def test_charts_show_symbols_and_the_worst_map_and_no_outlier_sets_the_scale(testbed, page, maps):
    for symbols in [40] * 9 + [2000]:
        delivery = testbed.client.send(maps(count=3), bits=4, codec="beam", symbols=symbols, irs="wall")
    expect(page.locator("#last")).to_contain_text("in 2000 symbols")
    assert plotted(page, "symbols", "data[0].customdata")[-2:] == [40, 2000]
    assert plotted(page, "symbols", "layout.yaxis.range")[1] < 100
    assert plotted(page, "symbols", "data[0].mode") == "markers"
    assert plotted(page, "gain_loss_db", "data[1].customdata")[-1] == delivery.summary()["worst_gain_loss_db"]


def test_the_controls_send_what_they_show(page):
    page.fill("[name=max_loss_db]", "3")
    page.select_option("[name=length]", "rate")
    assert sent_by_a_click(page).items() >= {"rate": 0.2, "snr_db": 15}.items()
    page.select_option("[name=channel]", "digital")
    expect(page.locator("[name=snr_db]")).to_be_hidden()
    assert sent_by_a_click(page)["max_loss_db"] == 3
    page.select_option("[name=length]", "lossless")
    assert sent_by_a_click(page)["lossless"]
    expect(page.locator("#last")).to_contain_text(re.compile(r"0\.00 dB lost, in \d+ bytes"))


def test_play_sends_nothing_while_a_field_is_empty(page):
    page.click("#play")
    page.fill("[name=snr_db]", "")
    expect(page.locator("#message")).to_contain_text("SNR")
    with page.expect_request("**/v1/play") as request:
        page.wait_for_timeout(500)
        page.fill("[name=snr_db]", "7")
    assert request.value.post_data_json["snr_db"] == 7


def test_it_fits_a_phone(testbed, page, maps):
    testbed.client.send(maps(count=1), bits=4, irs="wall")
    page.set_viewport_size({"width": 390, "height": 800})
    expect(page.locator("#sent .cbtitle")).to_have_text("phase (degrees)")
    eventually(lambda: page.evaluate("document.documentElement.scrollWidth") <= 390)
    assert all(page.locator(f"#{name}").bounding_box()["width"] > 300 for name in ("sent", "symbols"))


def test_it_says_when_nodes_are_down_and_follows_a_restart_with_other_names(testbed, page):
    bs, wall, roof = testbed.nodes
    wall.process.kill()
    expect(page.locator("#warning")).to_contain_text(wall.target)
    bs.process.send_signal(signal.SIGSTOP)
    expect(page.locator("#warning")).to_contain_text("does not answer")
    expect(page.locator("#surfaces")).not_to_contain_text("connected")
    bs.process.kill()
    bs.process.wait()
    with node("bs", testbed.ports, f"--irs=attic={roof.target}"):
        eventually(lambda: http_call(testbed.ports[1], "/readyz")[0] == 200)
        expect(page.locator("[name=irs]")).to_have_value("attic")
        expect(page.locator("#warning")).to_be_hidden()
        assert sent_by_a_click(page)["irs"] == "attic"
