import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "pyisossa"
LAYERS = [
    {"_errors", "_kernels", "_progress", "_plotting"},
    {"_model"},
    {"_files"},
    {"_engines"},
    {"_run", "_run_plots"},
    {"examples", "_problem"},
    {"_fitting"},
    {"linear", "_fluxml"},
    {"_study", "_report"},
    {"_demo", "_subcommands", "_command"},
    {"__init__", "__main__"},
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}


def test_imports_point_one_way():
    upwards = []
    for path in PACKAGE.rglob("*.py"):
        importer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            is_ours = isinstance(node, ast.ImportFrom) and (node.module or "").startswith("pyisossa.")
            if is_ours and RANK[node.module.split(".")[1]] > RANK[importer]:
                upwards.append(f"{path.name} imports {node.module}")
    assert upwards == []
