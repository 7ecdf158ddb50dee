import json

from playwright.sync_api import expect

from tests.support.openai_server import Reply, call

STAY = {
    "guest": 'Ann "Nan"\r\nO\'Neil ',
    "nights": 2,
    "note": None,
    "pets": False,
    "rooms": [[1, 2], []],
    "code": "007",
    "big": 2**70 + 1,
}


def test_a_double_click_and_a_second_tab_run_a_tool_once(app, open_tab):
    thread = app.asking_weather("Oslo")
    app.model.script.append(Reply(calls=[call("weather", city="Rome")]))
    one, other = open_tab(app, thread=thread.id), open_tab(app, thread=thread.id)
    # Both cards are held first, so that each click lands on Oslo's whatever the page shows by then.
    buttons = [tab.button("Approve").element_handle() for tab in (one, other)]
    for button in buttons:
        button.evaluate("button => { button.click(); setTimeout(() => button.click(), 40) }")
    for tab in (one, other):
        tab.see("sunny in Oslo")
        expect(tab.field("city")).to_have_value("Rome")
    assert (app.ran(), [pending.args for pending in thread.latest().pending]) == (
        [{"city": "Oslo"}],
        [{"city": "Rome"}],
    )


def test_a_double_click_does_not_approve_the_card_that_moves_under_it(app, open_tab):
    thread = app.waiting("weather", call("weather", city="Oslo"), call("weather", city="Rome"))
    tab = open_tab(app, thread=thread.id)
    tab.button("Approve").first.click()
    tab.count(tab.cards, 1)
    tab.button("Approve").hover()
    tab.page.mouse.down(click_count=2)
    tab.page.mouse.up(click_count=2)
    tab.click("Deny")
    tab.click("Deny now")
    tab.see("Answer: ")
    assert app.ran() == [{"city": "Oslo"}]


def test_one_field_is_edited_and_the_others_stay_exactly_as_they_were(app, open_tab):
    tab = open_tab(app, thread=app.waiting("book a hotel stay", call("book", **STAY)).id)
    tab.see("Book a hotel stay.", tab.cards)
    tab.fill("nights", "three")
    tab.see("integer", tab.cards.locator(".problem"))
    tab.click("Approve as edited")
    tab.see("Nothing ran")
    assert app.ran() == []

    tab.field("nights").fill("3")  # still being typed when other data arrives
    app.asking_weather("Oslo")
    tab.see("Inbox (2)", tab.page)
    expect(tab.field("nights")).to_have_value("3")
    expect(tab.field("nights")).to_be_focused()

    tab.press_on("JSON", tab.cards)
    as_json = tab.field("Arguments as JSON")
    expect(as_json).not_to_have_value("")
    assert json.loads(as_json.input_value()) == STAY | {"nights": 3}
    tab.fill("Arguments as JSON", as_json.input_value().replace('"007"', '"008"'))
    tab.click("Approve as edited")
    tab.see("Answer: ")
    tab.see("Edited", tab.calls)
    assert json.dumps(app.ran()) == json.dumps([STAY | {"nights": 3, "code": "008"}])


def test_parallel_calls_are_denied_mocked_given_another_tool_or_approved_at_once(app, open_tab):
    cities = [call("weather", city=city) for city in ("Oslo", "Rome", "Lima", "Kyiv", "Baku")]
    thread = app.waiting("weather and refund", *cities)
    tab = open_tab(app, thread=thread.id)
    tab.click("Deny", tab.cards.first)
    tab.fill("Reason", "too cold")
    tab.click("Deny now")
    tab.count(tab.cards, 4)
    tab.click("Mock", tab.cards.first)
    tab.fill("Result", "no signal")
    tab.press_on("As an error", tab.page)
    tab.click("Use this result")
    tab.count(tab.cards, 3)
    tab.click("Edit", tab.cards.first)
    tab.choose("Or use another tool", "shop/refund")
    tab.see("Refund an order.", tab.cards)
    tab.fill("order", "A1")
    tab.click("Approve as edited")
    tab.count(tab.cards, 2)
    assert app.ran() == []

    tab.click("Approve all 2")
    tab.see("Answer: ")
    expect(tab.calls).to_contain_text(["Denied", "Mocked", "refunded 10 on A1", "sunny in Kyiv", "sunny in Baku"])
    denied, mocked = [message["content"] for message in app.model.requests[-1]["messages"][-5:-3]]
    assert "too cold" in denied and "no signal" in mocked
    assert len(app.ran()) == 3
