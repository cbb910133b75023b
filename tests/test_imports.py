from graphlib import TopologicalSorter

import grimp


def test_no_import_cycle():
    """Imports inside functions count, and so do those for type checkers alone."""
    graph = grimp.build_graph("spherize", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "spherize.errors" in imports["spherize"]
    TopologicalSorter(imports).prepare()  # its error names the modules of a cycle
