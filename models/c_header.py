"""A C header under construction, to which each part of a model adds itself.

The fixed C is in the folder `c/`. Its names begin with `model_`, which becomes the header's own.
Parts add constants, fields of the state, and statements of two functions: `advance` runs the
network on `state->features`, and `predict` computes `out` from the state.
"""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from string import Template
from typing import Any, NamedTuple

import numpy as np

from rnn7.system.errors import BadInput

LINE_WIDTH, INDENT = 100, "  "
PART_SEPARATOR = "/* ---- */"  # An input's file has declarations, definitions and a self-test.
C_TYPES = {"float32": "float", "int8": "signed char", "uint8": "unsigned char"}
WORD_BYTES = 4  # A float has so many, as an int and a long do on a 32-bit microcontroller.
FRAME_BYTES = 512  # This allows for the registers and scalars of nested calls on the stack.
# Without a warning, an input or output may be rounded by this share of its standard deviation.
MAX_ROUNDING = 1e-3
# The self-test allows for these errors: of a number as a share of its standard deviation, and of
# a probability both as a share of its distance from 0 or 1, and as it is.
NUMBER_TOLERANCE, PROBABILITY_SHARE, PROBABILITY_TOLERANCE = 1e-3, 1e-2, 1e-6


class Vector(NamedTuple):
    """An array of floats, which stands for its name in a statement."""

    name: str
    size: int

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Int8Matrix:
    """Stands for `values * scales`, with a scale for each column."""

    values: np.ndarray
    scales: np.ndarray

    def dequantized(self) -> np.ndarray:
        return self.values * self.scales


class Function:
    """A function whose statements the parts write."""

    def __init__(self, header: "CHeader", signature: str, comment: str) -> None:
        self.header, self.signature, self.comment = header, signature, comment
        self.arrays: dict[str, int] = {}
        self.statements: list[str] = []

    def array(self, name: str, size: int) -> Vector:
        """Declares a local array. Parts that ask for the same name share it."""
        self.arrays[name] = max(size, self.arrays.get(name, 0))
        return Vector(name, size)

    def add(self, statement: str) -> None:
        self.statements.append(statement)

    def section(self, comment: str) -> None:
        self.statements += ["", f"/* {comment} */"]

    def call(self, function: str, *arguments: Any) -> None:
        self.add(f"{self.header.expression(function, *arguments)};")

    def linear(self, name: str, out: Vector, values: Vector, weight: Any, bias: Any = None) -> None:
        """Computes `out = values @ weight + bias`, for a matrix of floats or an `Int8Matrix`."""
        header, shape = self.header, (values.size, out.size)
        header.multiplications += values.size * out.size
        if isinstance(weight, Int8Matrix):
            matrix = header.constant(f"{name}_weights", weight.values)
            scales = header.constant(f"{name}_scales", weight.scales)
            self.call("product_int8", out, values, matrix, scales, *shape)
        else:
            self.call("product", out, values, header.constant(f"{name}_weights", weight), *shape)
        if bias is not None:
            self.call("add", out, header.constant(f"{name}_bias", bias), out.size)

    def text(self) -> str:
        arrays = [f"float {name}[{size}];" for name, size in self.arrays.items()]
        lines = [_wrapped(line, INDENT, 3 * INDENT) for line in arrays + self.statements]
        body = "\n".join(lines).strip("\n")
        return f"/* {self.comment} */\n{self.signature} {{\n{body}\n}}"


class CHeader:
    def __init__(self, prefix: str, missing_values: Sequence[float]) -> None:
        """`prefix` is a C identifier. `missing_values` are the numbers of --naValues."""
        self.prefix, self.missing_values = prefix, list(missing_values)
        self.multiplications = self.constant_bytes = self.state_bytes = 0
        self.front_end_stack_bytes = 0  # An input's fixed C keeps so many on the stack.
        self.copies_state = False  # Whether `result` works on a copy, on the stack.
        self.warnings: list[str] = []
        self.features = Vector("", 0)  # `use_input_file` declares it.
        self._interface: list[str] = []
        self._macros: set[str] = set()
        self._fields: list[str] = []
        self._constants: list[str] = []
        self._test_constants: list[str] = []
        self._functions: list[Function] = []
        self._input_parts: list[str] = []
        self.advance = self.function(
            "void model_advance(model_state *state)", "Runs the network for one step."
        )
        self.predict = self.function(
            "void model_predict(const model_state *state, float *out)", "Computes the outputs."
        )

    # Declaring.

    def function(self, signature: str, comment: str) -> Function:
        self._functions.append(Function(self, self._renamed(f"MODEL_STATIC {signature}"), comment))
        return self._functions[-1]

    def define(self, name: str, value: float, comment: str = "", is_public: bool = True) -> None:
        """Defines a macro. Its name may be made of a user's words, and is numbered if taken."""
        macro = stem = f"{self.prefix}_{identifier(name)}".upper()
        number = 1
        while macro in self._macros:
            number += 1
            macro = f"{stem}_{number}"
        self._macros.add(macro)
        line = f"#define {macro} {literal(value)}" + (f" /* {comment} */" if comment else "")
        (self._interface if is_public else self._constants).append(line)

    def names(self, name: str, texts: Sequence[str], comment: str) -> None:
        """Declares an array of strings, which takes no flash unless the program uses it."""
        declaration = self._renamed(f"MODEL_STATIC const char *const model_{name}[{len(texts)}]")
        items = "".join(f"{INDENT}{string_literal(text)},\n" for text in texts)
        self._interface.append(f"/* {comment} */\n{declaration} = {{\n{items}}};\n")

    def constant(self, name: str, array: Any) -> str:
        """Stores an array as floats, unless it is of bytes, and returns its name."""
        array = _stored(array)
        self.constant_bytes += array.nbytes
        self._constants.append("\n" + self._array_text(name, array))
        return f"{self.prefix}_{name}"

    def state_array(self, name: str, size: int, comment: str) -> Vector:
        self._add_field(f"float {name}[{size}]", size, comment)
        return Vector(f"state->{name}", size)

    def state_counter(self, c_type: str, name: str, comment: str) -> None:
        self._add_field(f"{c_type} {name}", 1, comment)

    def out(self, size: int) -> Vector:
        """Declares the size of the array that `predict` fills."""
        self.define("outputs", size)
        return Vector("out", size)

    def expression(self, function: str, *arguments: Any) -> str:
        texts = [literal(value) if isinstance(value, float) else str(value) for value in arguments]
        return f"{self.prefix}_{function}({', '.join(texts)})"

    # The two ends of a model.

    def use_input_file(self, name: str, num_features: int) -> None:
        """Names the file in `c/` whose public functions fill `state->features`."""
        self._input_parts = [part.strip() for part in self._file(name).split(PART_SEPARATOR)]
        self.features = self.state_array("features", num_features, "what the network reads")

    def define_is_missing(self) -> None:
        """Defines the function that tells whether a number is NaN, infinite or of --naValues."""
        function = self.function(
            "int model_is_missing(const float *value)", "Tells whether an input has no value."
        )
        codes = {value for value in self.missing_values if abs(value) <= np.finfo("f").max.item()}
        tests = [f"*value == (float){literal(float(code))}" for code in sorted(codes)]
        function.add(f"return !{' || '.join([self.expression('is_finite', 'value'), *tests])};")

    def check_precision(self, name: str, mean: float, deviation: float) -> None:
        """Warns of numbers that vary too little for their size, as a timestamp does."""
        if abs(mean) * np.finfo(np.float32).eps.item() > MAX_ROUNDING * deviation:
            self.warnings.append(
                f"{name} is about {mean:.6g} and varies by {deviation:.3g}, which a C float holds "
                "only roughly; subtract a constant from it, and train again"
            )

    def output_numbers(self, means: Any, deviations: Any, test_raw: np.ndarray) -> None:
        """Scales standardised outputs back. `test_raw` is what the self-test's inputs give."""
        self.predict.section("Undoes the standardisation.")
        for index, (mean, deviation) in enumerate(zip(means, deviations, strict=True)):
            self.check_precision(f"output {index}", mean, deviation)
            scaled = f"out[{index}] * {literal(float(deviation))} + {literal(float(mean))}"
            self.predict.add(f"out[{index}] = {scaled};")
        expected = test_raw * np.array(deviations) + means
        rounding = 2 * np.finfo(np.float32).eps * abs(expected)
        self._expect(expected, NUMBER_TOLERANCE * np.array(deviations) + rounding)

    def output_probabilities(self, labels: Sequence[str], test_log_probs: np.ndarray) -> None:
        """Declares outputs that the caller has turned into probabilities."""
        self.names("labels", labels, "Each output is the probability of its label.")
        expected = np.exp(test_log_probs)
        doubt = np.minimum(expected, 1 - expected)
        self._expect(expected, PROBABILITY_SHARE * doubt + PROBABILITY_TOLERANCE)

    def test_inputs(self, array: np.ndarray) -> np.ndarray:
        """Stores the inputs of the self-test, and returns them as they were rounded."""
        self._add_test_constant("inputs", array)
        return _stored(array).astype(float)

    # The result.

    @property
    def stack_bytes(self) -> int:
        """An estimate from above, as if all functions had their arrays at once."""
        arrays = sum(sum(function.arrays.values()) for function in self._functions)
        copy = self.state_bytes if self.copies_state else 0
        return WORD_BYTES * arrays + copy + self.front_end_stack_bytes + FRAME_BYTES

    def text(self, summary: str, costs: Sequence[str]) -> str:
        declarations, definitions, test_functions = self._input_parts
        written = [function.text() for function in self._functions] + [definitions]
        layout = self._file("layout.h.in")
        return Template(layout).substitute(
            summary=summary,
            costs="\n".join(f" * {line}" for line in costs),
            interface="\n".join(self._interface).strip(),
            fields="\n".join(self._fields),
            declarations=declarations,
            constants="\n".join(self._constants).strip(),
            functions="\n\n".join(self._library_for("".join([layout, *written])) + written),
            test_constants="\n\n".join(self._test_constants),
            test_functions=test_functions,
        )

    def _library_for(self, code: str) -> list[str]:
        """Returns the library's functions that the code needs. Each calls only earlier ones."""
        _, *functions = self._file("library.h").strip().split("\n\n")
        needed: list[str] = []
        for function in reversed(functions):
            name = re.findall(r"(?:INLINE|STATIC) \w+ (\w+\()", function)[0]
            if name in code:
                needed.insert(0, function)
                code += function
        return needed

    def _expect(self, outputs: np.ndarray, tolerances: np.ndarray) -> None:
        self._add_test_constant("outputs", outputs)
        self._add_test_constant("tolerances", tolerances)

    def _add_test_constant(self, name: str, array: Any) -> None:
        self._test_constants.append(self._array_text(f"test_{name}", _stored(array)))

    def _add_field(self, declaration: str, words: int, comment: str) -> None:
        self._fields.append(f"{INDENT}{declaration}; /* {comment} */")
        self.state_bytes += WORD_BYTES * words

    def _array_text(self, name: str, array: np.ndarray) -> str:
        """A matrix is stored row after row, each from a new line."""
        rows = [", ".join(map(literal, row.tolist())) + "," for row in np.atleast_2d(array)]
        body = "\n".join(_wrapped(row, INDENT, INDENT) for row in rows)
        shape = f" /* {array.shape[0]} x {array.shape[1]} */" if array.ndim == 2 else ""
        declaration = f"{C_TYPES[array.dtype.name]} {self.prefix}_{name}[{array.size}]"
        return f"static const {declaration} = {{{shape}\n{body}\n}};"

    def _file(self, name: str) -> str:
        return self._renamed((resources.files("rnn7.models") / "c" / name).read_text("utf-8"))

    def _renamed(self, code: str) -> str:
        prefixes = {"model_": f"{self.prefix}_", "MODEL_": f"{self.prefix.upper()}_"}
        return re.sub(r"\b(model|MODEL)_", lambda match: prefixes[match[0]], code)


def identifier(text: str) -> str:
    """Joins its ASCII letters and digits by single underscores. C++ reserves double ones."""
    return "_".join(re.findall("[A-Za-z0-9]+", text))


def literal(number: float) -> str:
    """Spells an int as it is, and a float with the fewest digits that give the same float32."""
    if isinstance(number, int):
        return str(number)
    if not abs(number) <= np.finfo(np.float32).max.item():
        raise BadInput(
            f"--export: the model holds the number {number:g}, which a C float cannot; if the "
            "data has such numbers, scale it down, and train again"
        )
    return f"{np.float32(number)!s}f"


def string_literal(text: str) -> str:
    """Spells a text's UTF-8 in ASCII, so that it is inert both as a string and in a comment.

    Besides what a string needs escaped, that is a trigraph's second `?`, and a `/` beside a `*`.
    """
    special = rb'[^ -~]|["\\]|(?<=\?)\?|(?<=\*)/|/(?=\*)'
    content = text.encode(errors="backslashreplace")
    escaped = re.sub(special, lambda match: rb"\%03o" % ord(match[0]), content)
    return f'"{escaped.decode()}"'


def _stored(array: Any) -> np.ndarray:
    array = np.asarray(array)
    return array if array.dtype.itemsize == 1 else array.astype(np.float32)


def _wrapped(line: str, indent: str, later_indent: str) -> str:
    return textwrap.fill(
        line,
        LINE_WIDTH,
        initial_indent=indent,
        subsequent_indent=later_indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
