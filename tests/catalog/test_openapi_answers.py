import socket

import pytest

from bigtool.errors import Uncertain
from tests.support.openapi import api, only_tool, serving

JSON = {"Content-Type": "application/json"}


@pytest.fixture
def service():
    with serving() as service:
        yield service


@pytest.fixture
def call(tmp_path, service):
    def call(answer, method="post", **settings):
        service.answers["/things"] = answer
        return only_tool(tmp_path, api(method=method), base_url=service.url, **settings).run({})

    return call


def test_json_is_text_and_data(call):
    result = call((200, JSON, b'{"name": "\\u00e9"}'))
    assert (result.text, result.structured, result.error) == ('{"name": "é"}', {"name": "é"}, False)


def test_an_error_has_its_status_and_body_and_is_not_retried(call, service):
    result = call((503, {"Retry-After": "0", **JSON}, b"<busy>"))
    assert (result.text, result.error) == ("HTTP 503 Service Unavailable\n<busy>", True)
    assert len(service.received) == 1


def test_an_empty_answer_gives_its_status(call):
    assert call((204, {}, b"")).text == "HTTP 204 No Content"


def test_images_and_other_bytes_stay_out_of_the_text(call):
    image = call((200, {"Content-Type": "image/png"}, b"\0\xff"))
    assert (image.text, image.images) == ("[2 bytes of image/png]", ["data:image/png;base64,AP8="])
    assert call((200, {"Content-Type": "application/zip"}, b"PK\0")).text == "[3 bytes of application/zip]"


def test_a_huge_answer_is_cut(call):
    text = call((200, {}, b"x" * (10 * 2**20 + 1000))).text
    assert text.count("x") == 10 * 2**20
    assert text.endswith("over 10 MB]")


def test_an_answer_that_breaks_off_says_so(call):
    text = call((201, {"Content-Length": 100}, b"part")).text
    assert text.startswith("HTTP 201 Created\npart\n[The answer is incomplete")


def test_a_refused_connection_is_an_error_and_not_uncertain(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = only_tool(tmp_path, api(), base_url=f"http://127.0.0.1:{closed.getsockname()[1]}").run({})
    assert result.error
    assert result.text.startswith("Nothing was sent.")


def test_a_hang_up_is_uncertain(call, service):
    with pytest.raises(Uncertain):
        call(lambda handler: None)
    assert len(service.received) == 1


def test_silence_is_uncertain(call):
    with pytest.raises(Uncertain, match="Timeout"):
        call(lambda handler: handler.rfile.read(), call_timeout=1)


@pytest.mark.parametrize(
    ("method", "status", "expected"),
    [
        ("get", 302, ["GET", "GET"]),
        ("post", 303, ["POST", "GET"]),
        ("post", 301, ["POST"]),
        ("post", 307, ["POST"]),
        ("patch", 308, ["PATCH"]),
    ],
)
def test_a_redirect_never_repeats_a_write(call, service, method, status, expected):
    result = call((status, {"Location": "/next"}, b""), method)
    assert [request.method for request in service.received] == expected
    assert result.error == (len(expected) == 1)


def test_a_redirect_to_another_host_is_only_reported(call):
    with serving() as other:
        result = call((302, {"Location": other.url}, b""), "get")
    assert other.url in result.text
    assert other.received == []


def test_a_redirect_loop_ends(call, service):
    assert call((302, {"Location": "/things"}, b""), "get").error
    assert len(service.received) == 6
