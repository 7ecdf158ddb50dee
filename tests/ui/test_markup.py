import pytest
from markdown_it import MarkdownIt
from markupsafe import Markup

from bigtool.ui import markup, prose

HTML = '<img src="x" onerror="y"> & </pre>'
SIGNS = [
    "__init__.py",
    "$HOME/$USER",
    "2*3*4",
    "src/*.py and lib/*.py",
    "*.py or *.js",
    "f(*args, **kwargs)",
    "2**3 + 4**5",
    "snake_case_name",
    r"C:\Users\_me\*",
    "a -- b -> c",
    "&amp; &lt;",
    HTML,
]


@pytest.mark.parametrize("text", SIGNS)
def test_a_models_signs_show_as_written(text):
    assert prose.render(text).striptags() == text


def test_a_models_markdown_is_rendered():
    html = prose.render("**Bold** and *this* `code`\n\n- item\n\n| a |\n|---|\n| b |")
    assert all(tag in html for tag in ("<strong>Bold", "<em>this", "<code>code", "<li>item", "<td>b"))


@pytest.mark.parametrize("text", ["![a](http://127.0.0.1/i.png)", "![a][1]\n\n[1]: http://127.0.0.1/i.png", HTML])
def test_no_image_comes_of_a_models_text(text):
    assert "<img" not in prose.render(text)


def test_a_link_shows_its_address_and_only_a_web_address_becomes_one():
    assert 'title="https://example.com/x"' in prose.render("[here](https://example.com/x)")
    assert "<a" not in prose.render("[here](javascript:void(0))")
    assert markup.link("here", "javascript:void(0)") == "here"
    assert 'href="https://example.com/&#34;"' in markup.link("here", 'https://example.com/"')


@pytest.mark.parametrize(
    "build",
    [
        markup.text,
        markup.code,
        markup.badge,
        markup.muted,
        lambda text: markup.link(text, "https://example.com"),
        lambda text: markup.folded(markup.row(text)),
        lambda text: markup.table([text], []),
        lambda text: markup.table([], [[text]]),
        lambda text: markup.changed_words([(text, True)], "ins"),
    ],
)
def test_html_stays_text(build):
    assert build(HTML).striptags() == HTML


@pytest.mark.parametrize("text", [*SIGNS, "![a](b)", "# a", "1. a", "Failed:\n\n    x = f(y)", "    a.b"])
def test_a_label_reads_as_written_after_markdown(text):
    rendered = Markup(MarkdownIt().render(markup.literal(text)))
    assert rendered.striptags().replace("\u2060", "").split() == text.split()


def test_long_text_is_cut_and_says_so():
    assert markup.shortened("a" * 1_005, 5).startswith("aaaaa\n… and 1,000 more characters")


def test_half_a_surrogate_pair_can_be_sent():
    assert b"a?" in markup.text("a\ud83d").encode()
