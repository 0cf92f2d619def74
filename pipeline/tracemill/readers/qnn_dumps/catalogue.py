"""Decide which side files describe a folder of dumps, and merge what they say about each tensor."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace

from tracemill.errors import BadInputError
from tracemill.readers.format import Source
from tracemill.readers.qnn_dumps.finding import is_net
from tracemill.readers.qnn_dumps.side_files import Description, Graph, read_metadata, read_net
from tracemill.readers.sink import Sink
from tracemill.storage.files import Probe

NATIVE_SUFFIX = "_native"
# Keeps the orders of several graphs apart.
_SEQ_PER_GRAPH = 1_000_000


class Catalogue:
    def __init__(self, source: Source, folder_name: str, stems: Collection[str], sink: Sink) -> None:
        graphs, nets = _read_side_files(source, sink)
        graph = _own_graph(graphs, folder_name, sink)
        net = _own_net(nets, graph, graph.name if graph else folder_name, stems, sink)
        self.has_axis_order = net is not None
        self._tensors = dict(net.tensors) if net else {}
        for name, listed in graph.tensors.items() if graph else ():
            known = self._tensors.get(name, listed)
            # The run's own record of the type wins, and a scale holds only for the type that it was made for.
            is_same = known.data_type == listed.data_type
            self._tensors[name] = known if is_same else replace(known, data_type=listed.data_type, scale_offset=None)
        if graph and len(graphs) > 1:
            self._set_apart(graph, graphs)
        self._spellings: defaultdict[str, list[str]] = defaultdict(list)
        for name in self._tensors:
            self._spellings[_spelling(name)].append(name)
        if used := [str(found.file) for found in (graph, net) if found]:
            sink.inform("described_by", f"shapes and types come from {' and '.join(used)}")

    def find(self, stem: str) -> Description | None:
        names = [stem] if stem in self._tensors else self._spellings.get(_spelling(stem), [])
        return self._tensors[names[0]] if len(names) == 1 else None

    def _set_apart(self, graph: Graph, graphs: list[Graph]) -> None:
        uses = Counter(name for other in graphs for name in other.tensors)
        first_seq = graphs.index(graph) * _SEQ_PER_GRAPH

        def unique(name: str) -> str:
            return f"{name}[graph={graph.name}]" if uses[name] > 1 else name

        for name, tensor in self._tensors.items():
            seq = None if tensor.seq is None else first_seq + tensor.seq
            inputs = tensor.inputs and tuple(map(unique, tensor.inputs))
            self._tensors[name] = replace(tensor, name=unique(name), seq=seq, inputs=inputs)


def _spelling(name: str) -> str:
    """What is left of a name whether or not it was made into a file name."""
    return re.sub(r"[\W_]+", "_", name).lstrip("_")


def _read_side_files(source: Source, sink: Sink) -> tuple[list[Graph], list[Graph]]:
    graphs: list[Graph] = []
    nets: list[Graph] = []
    for file in source.side_files:
        try:
            if is_net(Probe(file)):
                nets.append(read_net(file))
            else:
                graphs += [graph for graph in read_metadata(file) if graph not in graphs]
        except (BadInputError, OSError) as error:
            sink.lose("unreadable_side_file", f"{file.path.name} is damaged, and was not used: {error}")
    return graphs, nets


def _own_graph(graphs: list[Graph], folder_name: str, sink: Sink) -> Graph | None:
    named = [graph for graph in graphs if graph.name == folder_name]
    numbered = [graph for index, graph in enumerate(graphs) if folder_name == f"Graph_{index}"]
    candidates = named or numbered or graphs
    if len(candidates) > 1:
        names = ", ".join(graph.name for graph in candidates[:8])
        sink.warn("unknown_graph", f"the folder '{folder_name}' could be any of the graphs {names}, so none was used")
    return candidates[0] if len(candidates) == 1 else None


def _own_net(nets: list[Graph], graph: Graph | None, name: str, stems: Collection[str], sink: Sink) -> Graph | None:
    """Several conversions of one model often share a folder, and another's scales would give wrong values."""

    def agrees(net: Graph, key: str) -> bool:
        shared = graph.tensors.keys() & net.tensors.keys() if graph else ()
        return not graph or all(getattr(net.tensors[n], key) == getattr(graph.tensors[n], key) for n in shared)

    def names_most(net: Graph) -> bool:
        # Unrelated models share a name or two, such as `output`.
        known = {_spelling(name + suffix) for name in net.tensors for suffix in ("", NATIVE_SUFFIX)}
        return 2 * sum(_spelling(stem) in known for stem in stems) > len(stems)

    fitting = [net for net in nets if agrees(net, "dims") and names_most(net)]
    fitting = [net for net in fitting if agrees(net, "data_type")] or fitting
    fitting = [net for net in fitting if net.name == name] or fitting
    if fitting and all(net.tensors == fitting[0].tensors for net in fitting):
        return fitting[0]
    files = ", ".join(net.file.name for net in fitting or nets)
    if fitting:
        sink.warn("ambiguous_net_json", f"{files} all fit, so none was used; put the right one in the output folder")
    elif nets:
        sink.warn("foreign_net_json", f"{files}: not used, since the names or shapes there are not this dump's")
    return None
