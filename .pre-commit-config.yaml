# Run `make lint` once, then `.venv/bin/pre-commit install`. The hooks use the tools in .venv, so
# their versions are those of constraints.txt, as in CI.
exclude: ^tests/data/
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix
        language: system
        types_or: [python, pyi]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format
        language: system
        types_or: [python, pyi]
      - id: clang-format
        name: clang-format
        entry: .venv/bin/clang-format -i
        language: system
        files: \.(c|cpp|cu|cuh|h|hpp)$|include/
