"""Test helpers that generate .fis files, evaluate them in Octave and mutate rule text."""

import random
import re
import subprocess

import numpy as np
from external_programs import require_program

RULES_TEXT = """# Where vines will do well
USE prod FOR AND
INPUT slope from 0 to 45
  flat = falls from 2 to 8
  steep = rises smoothly from 5 to 20
INPUT soil type = "Soil map" band 1
  clay = class 3, 4
INPUT pluie d'été
  dry = below 200 softness 40
  fair = around 400 spread 120,5
OUTPUT suitability from 0 to 100 unit "%"
  poor = triangle 0 0 60
  good = trapezoid 40 80 100 100
OUTPUT zinc
BASE zinc is 250
IF slope is flat AND soil type is not clay THEN suitability is good
IF slope is very steep OR (soil type is clay AND NOT pluie d'été is fair)
    THEN suitability is poor AND zinc is 2.1 times higher, 1.5 times lower per 10 of slope from 5
IF pluie d'été is dry AND slope < 30 THEN zinc is 1,25 times lower WEIGHT 0.5
FINALLY zinc is at most 900
OTHERWISE suitability is 0
"""
# Parameters of each membership function, from its centre and width.
MEMBERSHIP_SHAPES = {
    "trimf": lambda centre, width: (centre - width, centre, centre + 1.5 * width),
    "trapmf": lambda centre, width: (
        centre - 2 * width,
        centre - width / 2,
        centre + width / 3,
        centre + width,
    ),
    "gaussmf": lambda centre, width: (width / 2, centre),
    "gauss2mf": lambda centre, width: (
        width / 2,
        centre - width / 4,
        width / 3,
        centre + width / 4,
    ),
    "gbellmf": lambda centre, width: (width, 2, centre),
    "sigmf": lambda centre, width: (-2 / width, centre),
    "dsigmf": lambda centre, width: (4 / width, centre - width, 4 / width, centre + width),
    "psigmf": lambda centre, width: (4 / width, centre - width, -3 / width, centre + width),
    "pimf": lambda centre, width: (
        centre - 2 * width,
        centre - width / 4,
        centre + width / 4,
        centre + width,
    ),
    "smf": lambda centre, width: (centre - width, centre + width),
    "zmf": lambda centre, width: (centre - width, centre + width),
}


def generate_fis(seed, system_type="mamdani", methods=("min", "max", "min", "max", "centroid")):
    """Return a random .fis file with two inputs and two outputs on [0, 10].

    It uses rule weights, NOT, OR and the membership functions in MEMBERSHIP_SHAPES.
    """
    rng = random.Random(seed)
    keys = ("And", "Or", "Imp", "Agg", "Defuzz")
    lines = ["[System]", "Name='made'", f"Type='{system_type}'", "Version=2.0"]
    lines += ["NumInputs=2", "NumOutputs=2", "NumRules=6"]
    lines += [f"{key}Method='{method}'" for key, method in zip(keys, methods)]
    shapes = rng.sample(list(MEMBERSHIP_SHAPES), len(MEMBERSHIP_SHAPES)) * 2
    for section in ("Input1", "Input2", "Output1", "Output2"):
        lines += [f"[{section}]", f"Name='{section[0]}{section[-1]}'", "Range=[0 10]", "NumMFs=3"]
        for set_number in (1, 2, 3):
            shape = shapes.pop()
            values = MEMBERSHIP_SHAPES[shape](3 * set_number - rng.uniform(0, 2), rng.uniform(1, 3))
            if system_type == "sugeno" and section[0] == "O":
                shape = "linear" if set_number > 1 else "constant"
                values = [rng.uniform(-1, 1) for _ in range(3 if set_number > 1 else 1)]
            lines.append(
                f"MF{set_number}='s{set_number}':'{shape}',[{' '.join(map(repr, values))}]"
            )
    lines += ["[Rules]", "1 -1, 1 2 (1) : 2", "-1 0, 2 3 (0.7) : 1"]
    for _ in range(4):
        antecedents = rng.choice([1, 2, 3, -2]), rng.choice([0, 1, 2, 3, -3])
        consequents = (
            rng.choice([1, 2, 3]),
            rng.choice([0, 1, 2, 3, 3 if system_type == "sugeno" else -1]),
        )
        weight, connective = round(rng.uniform(0.2, 1), 3), rng.choice([1, 1, 2])
        lines.append(
            "{} {}, {} {} ({}) : {}".format(*antecedents, *consequents, weight, connective)
        )
    return "\n".join(lines) + "\n"


def evaluate_in_octave(fis_paths, inputs, point_count=101):
    """Evaluate .fis files from one directory at the rows of `inputs`; return one row per file."""
    require_program("octave-cli")
    np.savetxt(fis_paths[0].with_name("inputs.txt"), inputs, "%.17g")
    script = "pkg load fuzzy-logic-toolkit;" + "".join(
        f"printf('%.12g\\n', evalfis(load('inputs.txt'), readfis('{path.name}'), {point_count})');"
        for path in fis_paths
    )
    process = subprocess.run(
        ["octave-cli", "--eval", script], cwd=fis_paths[0].parent, capture_output=True, text=True
    )
    assert not process.returncode, process.stderr
    return np.array(process.stdout.split(), float).reshape(len(fis_paths), -1)


_EDGE_CASE_NUMBERS = "0 -1 1e308 1e30 -1e30 1e-320 1e-99 nan Inf 1,5 1,500 1.2.3 99999999999"
_KEYWORDS = (
    "not very always class to from times per higher log( sqrt( BASE FINALLY OTHERWISE INPUT OUTPUT "
    "COORDINATES around band raster coordinate __import__('os')"
)
_MUTATION_TOKENS = [
    *_EDGE_CASE_NUMBERS.split(),
    *_KEYWORDS.split(),
    *"()[]\"';,.=:#%^*-+\\\0\n\r²٣İ",
]


def mutate_text(text, seed):
    """Return `text` with a few random tokens or lines deleted, duplicated or replaced."""
    rng = random.Random(seed)
    for _ in range(rng.choice([1, 1, 1, 2, 3, 8])):
        tokens = re.findall(rng.choice([r"[\w.]+|\W", r"[\w.]+|\W", r".*\n?", r"(?s)."]), text)
        numeric_indices = [index for index, token in enumerate(tokens) if token[:1].isdigit()]
        if not tokens:
            break
        token_index = rng.choice(rng.choice([numeric_indices or [0], range(len(tokens))]))
        existing_token, mutation_token = rng.choice(tokens), rng.choice(_MUTATION_TOKENS)
        tokens[token_index] = rng.choice(
            [
                "",
                existing_token,
                mutation_token,
                f"{tokens[token_index]} {mutation_token} ",
                tokens[token_index] * 2,
                rng.choice(_MUTATION_TOKENS[:7]),
            ]
        )
        text = "".join(tokens)
    return text
