from graphlib import TopologicalSorter

from tests.modules import import_graph


def test_there_is_no_import_cycle():
    graph = import_graph()
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    # A CycleError lists the modules of a cycle.
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("features.errors") < order.index("retrieval.core.errors")
