import json
import sys

from playwright.sync_api import expect

from tests.support import mcp_server


def test_a_tool_is_found_pinned_disabled_and_tried_through_a_card(app, open_tab):
    tab = open_tab(app, "catalog")
    tools = tab.main.get_by_test_id("stExpander")
    tab.fill("Search", "arc cosine")
    expect(tools.first).to_contain_text(f"{app.bench.search('arc cosine')[0].score:.2f} acos")
    tab.fill("Search", "")
    tab.choose("Source", "shop")
    tab.count(tools, 4)
    tab.press_on("Report the weather")
    expect(tools.get_by_role("row", name="city")).to_contain_text(["required"])
    tab.click("Pin")
    tab.see("pinned")
    assert app.flags() == {"shop/weather": "pinned"}
    tab.click("Disable")
    expect(tab.button("Try it")).to_be_disabled()
    assert app.flags() == {"shop/weather": "disabled"}
    tab.click("Enable")
    tab.click("Try it")
    tab.click("Approve")
    tab.see("Nothing ran")
    tab.fill("city", "Oslo")
    tab.click("Approve as edited")
    tab.see("weather returned: sunny in Oslo")
    assert app.ran() == [{"city": "Oslo"}]


def test_sources_are_added_and_removed_and_a_broken_one_costs_the_others_nothing(app, open_tab):
    tab = open_tab(app, "catalog")

    def source(name):
        return tab.main.locator(f".st-key-source-{name}")

    marker = app.folder / "launched"
    launcher = app.folder / "launcher.py"
    launcher.write_text(
        f"import runpy\nopen({str(marker)!r}, 'w')\nrunpy.run_path({mcp_server.__file__!r}, run_name='__main__')"
    )
    server = {"command": sys.executable, "args": [str(launcher)], "env": {"JOURNAL": str(app.folder / "journal")}}
    tab.open_tab("Add a source")
    tab.fill("Name", "kit")
    tab.fill("Text", json.dumps({"mcpServers": {"one": server}}))
    tab.click("Add the source")
    tab.see(f"{sys.executable} {launcher}", tab.main.get_by_role("table"))
    assert not marker.exists()
    tab.click("Start them and add the source")
    tab.see(f"{len(mcp_server.NAMES)} tools", source("kit"))
    assert marker.exists()

    tab.open_tab("Add a source")
    tab.pick("Python")
    tab.pick("Upload")
    tab.fill("Name", "broken")
    tab.upload("broken.py", "raise RuntimeError('not today')")
    tab.see("broken.py")
    tab.click("Add the source")
    tab.see("not today", source("broken"))
    tab.see("Ready", source("shop"))
    tab.click("Remove", source("broken"))
    tab.click("Remove the source")
    tab.count(source("broken"), 0)

    tab.open_tab("Tools")
    tab.fill("Search", "picture")
    tab.press_on("picture", tab.main.locator(".st-key-tools"))
    tab.click("Try it")
    tab.click("Approve")
    expect(tab.calls.get_by_role("img")).to_have_attribute("src", f"data:image/png;base64,{mcp_server.PNG}")
    tab.go_to("Catalog")
    tab.open_tab("Sources")
    tab.click("Remove", source("kit"))
    tab.click("Remove the source")
    tab.count(source("kit"), 0)
