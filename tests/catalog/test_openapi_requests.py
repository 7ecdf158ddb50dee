import email
import email.policy
import json

import pytest
from jsonschema import validate

from tests.support.openapi import STRING, api, body, fields, only_tool, parameter, serving

LIST = ["a", "b c"]
OBJECT = {"R": 1, "G": True}
BINARY = {"type": "string", "format": "binary"}
SWAGGER = {"swagger": "2.0"}


@pytest.fixture
def service():
    with serving() as service:
        yield service


@pytest.fixture
def send(tmp_path, service):
    def send(description, arguments):
        tool = only_tool(tmp_path, description, base_url=service.url)
        validate(arguments, tool.parameters)
        assert tool.run(arguments).text == "ok"
        return service.received[-1]

    return send


def parts_of(request):
    head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    return [
        (part.get_param("name", header="Content-Disposition"), part.get_filename(), part.get_content_type(), content)
        for part in email.message_from_bytes(head + request.body, policy=email.policy.HTTP).iter_parts()
        for content in [part.get_payload(decode=True)]
    ]


@pytest.mark.parametrize(
    ("style", "explode", "value", "expected"),
    [
        ("simple", False, "../a?b#c%2Fé", "..%2Fa%3Fb%23c%252F%C3%A9"),
        ("simple", False, 10**30, str(10**30)),
        ("simple", False, 3.0, "3"),
        ("simple", False, LIST, "a,b%20c"),
        ("simple", False, OBJECT, "R,1,G,true"),
        ("simple", True, OBJECT, "R=1,G=true"),
        ("label", False, LIST, ".a,b%20c"),
        ("label", True, LIST, ".a.b%20c"),
        ("label", True, OBJECT, ".R=1.G=true"),
        ("matrix", False, LIST, ";v=a,b%20c"),
        ("matrix", True, LIST, ";v=a;v=b%20c"),
        ("matrix", True, OBJECT, ";R=1;G=true"),
    ],
)
def test_path_styles(send, style, explode, value, expected):
    description = api("/x/{v}/y", parameters=[parameter("v", "path", style=style, explode=explode)])
    assert send(description, {"v": value}).target == f"/x/{expected}/y"


@pytest.mark.parametrize(
    ("declared", "value", "expected"),
    [
        ({}, "a&b=c+d#", "?v=a%26b%3Dc%2Bd%23"),
        ({}, False, "?v=false"),
        ({}, None, ""),
        ({}, LIST, "?v=a&v=b%20c"),
        ({}, OBJECT, "?R=1&G=true"),
        ({"explode": False}, ["a,b", "c"], "?v=a%2Cb,c"),
        ({"explode": False}, OBJECT, "?v=R,1,G,true"),
        ({"style": "spaceDelimited"}, [1, 2], "?v=1%202"),
        ({"style": "pipeDelimited"}, [1, 2], "?v=1%7C2"),
        ({"style": "deepObject"}, {"a": {"b": [1]}}, "?v%5Ba%5D%5Bb%5D%5B0%5D=1"),
        ({"allowReserved": True}, "a/b:c&d", "?v=a/b:c%26d"),
        (body({}), [1], "?v=%5B1%5D"),
    ],
)
def test_query_styles(send, declared, value, expected):
    assert send(api(parameters=[parameter("v", "query", **declared)]), {"v": value}).target == f"/things{expected}"


@pytest.mark.parametrize(
    ("collection", "expected"),
    [("csv", "1,2"), ("ssv", "1%202"), ("tsv", "1%092"), ("pipes", "1%7C2"), ("multi", "1&v=2")],
)
def test_swagger_collections(send, collection, expected):
    declared = [
        {"name": "v", "in": at, "type": "array", "collectionFormat": collection} for at in ("query", "formData")
    ]
    request = send(api(root=SWAGGER, parameters=declared), {"v": [1, 2], "body_v": [1, 2]})
    assert (request.target, request.body.decode()) == (f"/things?v={expected}", f"v={expected}")


def test_headers_and_cookies(send):
    declared = [parameter("X-List", "header"), parameter("a", "cookie"), parameter("b", "cookie")]
    headers = send(api(parameters=declared), {"X-List": LIST, "a": "1; admin=1", "b": 2}).headers
    assert (headers["X-List"], headers["Cookie"]) == ("a,b c", "a=1%3B%20admin%3D1; b=2")


@pytest.mark.parametrize(
    "arguments",
    [{"id": "."}, {"id": ".."}, {"id": [".."]}, {"id": ""}, {}, {"id": 1, "X": "a\r\nY: b"}, {"id": 1, "other": 1}],
)
def test_a_value_that_would_change_the_request_is_refused(tmp_path, service, arguments):
    tool = only_tool(tmp_path, api("/x/{id}", parameters=[parameter("X", "header")]), base_url=service.url)
    result = tool.run(arguments)
    assert result.error
    assert result.text.startswith("Nothing was sent.")
    assert service.received == []


def test_a_path_keeps_its_query_and_loses_its_fragment(send):
    assert send(api("/x?a=1#variant", parameters=[parameter("b", "query")]), {"b": 2}).target == "/x?a=1&b=2"


def test_the_server_and_its_variables_come_from_the_description(tmp_path, service):
    server = {"url": "http://127.0.0.1:{port}/v2/", "variables": {"port": {"default": service.server_port}}}
    only_tool(tmp_path, api(root={"servers": [server]})).run({})
    swagger = {**SWAGGER, "host": f"127.0.0.1:{service.server_port}", "basePath": "/v3", "schemes": ["http"]}
    only_tool(tmp_path, api(root=swagger)).run({})
    assert [request.target for request in service.received] == ["/v2/things", "/v3/things"]


@pytest.mark.parametrize(("given", "expected"), [("", "/api/things"), ("/", "/api/things"), ("/b", "/b/things")])
def test_a_bare_base_url_keeps_a_base_path_that_has_no_host(tmp_path, service, given, expected):
    only_tool(tmp_path, api(root={**SWAGGER, "basePath": "/api"}), base_url=service.url + given).run({})
    assert service.received[0].target == expected


def test_json_fields_lie_beside_parameters(send):
    description = api("/x/{id}", requestBody=body({**fields(id={}, note={}), "additionalProperties": True}))
    request = send(description, {"id": "1", "body_id": 10**30, "note": None, "extra": "é"})
    assert (request.target, request.headers["Content-Type"]) == ("/x/1", "application/json")
    assert json.loads(request.body) == {"id": 10**30, "note": None, "extra": "é"}


@pytest.mark.parametrize(
    ("media_type", "schema", "value", "expected"),
    [
        ("application/json", {"type": "array"}, [1], b"[1]"),
        ("application/json", STRING, "a", b'"a"'),
        ("application/json", {"oneOf": [fields(a={}), fields(b={})]}, {"b": 1}, b'{"b": 1}'),
        ("text/plain", STRING, "é", "é".encode()),
        ("application/xml", fields(a={}), "<a/>", b"<a/>"),
        ("application/octet-stream", BINARY, {"base64": "AP8="}, b"\0\xff"),
    ],
)
def test_other_bodies_are_one_argument(send, media_type, schema, value, expected):
    request = send(api(requestBody=body(schema, media_type)), {"body": value})
    assert (request.headers["Content-Type"], request.body) == (media_type, expected)


def test_an_object_is_sent_as_a_merge_patch(send):
    consumes = ["application/json-patch+json", "application/merge-patch+json"]
    declared = [{"name": "patch", "in": "body", "schema": {"type": "object"}}]
    request = send(api(method="patch", root=SWAGGER, consumes=consumes, parameters=declared), {"body": {"a": 1}})
    assert request.headers["Content-Type"] == "application/merge-patch+json"


def test_a_form(send):
    media_type = "application/x-www-form-urlencoded"
    form = body(fields(a={}, b={}, c={}, d={}), media_type, encoding={"d": {"style": "deepObject"}})
    request = send(api(requestBody=form), {"a": "x&y", "b": [1, 2], "c": {}, "d": {"k": 1}})
    assert (request.headers["Content-Type"], request.body) == (media_type, b"a=x%26y&b=1&b=2&c=%7B%7D&d%5Bk%5D=1")


def test_multipart_with_files(send):
    form = body(fields(n={}, meta={}, files={"type": "array", "items": BINARY}), "multipart/form-data")
    files = ["notes.txt", {"filename": "a.png", "base64": "AP8="}]
    assert parts_of(send(api(requestBody=form), {"n": 1, "meta": {"a": 1}, "files": files})) == [
        ("n", None, "text/plain", b"1"),
        ("meta", None, "application/json", b'{"a": 1}'),
        ("files", "files", "application/octet-stream", b"notes.txt"),
        ("files", "a.png", "image/png", b"\0\xff"),
    ]


def test_a_swagger_file_makes_the_form_multipart(send):
    description = api(root=SWAGGER, parameters=[{"name": "f", "in": "formData", "type": "file"}])
    request = send(description, {"f": {"filename": "a.txt", "text": "hi"}})
    assert parts_of(request) == [("f", "a.txt", "text/plain", b"hi")]
