import asyncio
import math

from bigtool.utils import convert_positional_only_function_to_tool


def test_a_positional_only_function_takes_its_arguments_by_name():
    acos = convert_positional_only_function_to_tool(math.acos)

    assert (acos.name, list(acos.args)) == ("acos", ["x"])
    assert "arc cosine" in acos.description
    assert acos.invoke({"x": 0.5}) == math.acos(0.5)
    assert convert_positional_only_function_to_tool(math.pow).invoke({"y": 3, "x": 2}) == 8


def test_keyword_only_parameters_keep_their_defaults():
    isclose = convert_positional_only_function_to_tool(math.isclose)

    assert isclose.invoke({"a": 1, "b": 1.05}) is False
    assert isclose.invoke({"a": 1, "b": 1.05, "abs_tol": 0.1}) is True


def test_an_async_function_is_awaited():
    async def double(x, /):
        return 2 * x

    assert asyncio.run(convert_positional_only_function_to_tool(double).ainvoke({"x": 4})) == 8


def test_a_function_without_a_signature_gives_none():
    assert convert_positional_only_function_to_tool(math.log) is None
