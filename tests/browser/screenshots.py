"""Takes the README's pictures of the real app, with a scripted model: python -m tests.browser.screenshots"""

from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from bigtool import Deny, Mock
from tests.browser.app import App, decide
from tests.browser.tab import Tab, launch_chromium
from tests.support.openai_server import OpenAIServer, Reply, call

IMAGES = Path(__file__).parents[2] / "docs" / "images"
SHOP = '''
from typing import Literal


def find_order(order: int) -> dict:
    """Look up an order: its status and its total."""
    return {"order": order, "status": "delivered 9 days late", "total": 84.5}


def refund(order: int, amount: float, reason: Literal["late", "damaged", "other"]) -> str:
    """Refund an order, in whole or in part, to the card that paid for it."""
    return f"Refunded {amount:.2f} on order {order}."
'''


def main():
    with TemporaryDirectory() as folder, OpenAIServer() as model, App(Path(folder)) as app, sync_playwright() as driver:
        (app.folder / "shop.py").write_text(SHOP)
        app.use_model(model)
        app.start()
        window = launch_chromium(driver).new_context(viewport={"width": 1280, "height": 760}, device_scale_factor=1.5)
        tab = Tab(window.new_page(), app.url)

        thread = app.waiting("Order 1042 came late. Refund it.", call("find_order", order=1042))
        model.script.append(Reply(calls=[call("refund", order=1042, amount=84.5, reason="late")]))
        paused = decide(thread)
        tab.visit(thread=thread.id)
        take(tab, "Approve", "approval.png")

        make_branches(model, thread, paused)
        tab.visit("timeline", thread=thread.id)
        tab.open_tab("Compare")
        take(tab, "They part after", "timeline.png")


def make_branches(model, thread, paused):
    model.script.append("I refunded the full 84.50 for the late delivery.")
    decide(thread)

    reply = paused.messages[-1]
    for name, decision, answer in [
        ("bank is down", Mock("The bank timed out.", error=True), "The refund failed: the bank timed out."),
        ("denied", Deny("Offer a voucher."), "I made no refund. Shall I send a voucher?"),
    ]:
        thread.name_branch(thread.fork(paused.id).wait().branch_id, name)
        model.script.append(answer)
        decide(thread, decision)

    partial = {reply.tool_calls[0]["id"]: {"order": 1042, "amount": 20, "reason": "late"}}
    thread.name_branch(thread.editor.message(paused.id, reply.id, args=partial).wait().branch_id, "partial")
    model.script.append("I refunded 20.00 for the late delivery.")
    decide(thread)


def take(tab, once_shown, name):
    tab.see(once_shown)
    tab.page.mouse.move(700, 5)
    tab.page.evaluate("document.fonts.ready")
    tab.page.screenshot(path=IMAGES / name, animations="disabled")


if __name__ == "__main__":
    main()
