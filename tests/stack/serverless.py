"""A proxy before a Spark Connect server. It refuses what Databricks documents that serverless compute refuses."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from pyspark.sql.connect import proto

from tests.servers import PASSWORD

_OFFERED = re.compile(
    r"spark\.sql\.(session\.timeZone|ansi\.enabled|shuffle\.partitions|legacy\.timeParserPolicy|files\.maxPartitionBytes)"
    # The client itself asks for these.
    r"|spark\.sql\.(execution\.|pyspark\.|session\.localRelation|timestampType|repl\.|connect\.)|spark\.(connect|python)\."
)
_REFUSED = re.compile(
    r"(?im)^\s*(persist|unpersist|get_storage_level|checkpoint_command|(un)?cache_table|is_cached|clear_cache"
    r"|refresh_table|refresh_by_path|\w*user_defined\w*) \{"
    r'|"\s*(REFRESH|CACHE|UNCACHE|CLEAR CACHE|SET |RESET )|input_file_name\(\)'
)
_READ = {
    "Config": proto.ConfigRequest,
    "AnalyzePlan": proto.AnalyzePlanRequest,
    "ExecutePlan": proto.ExecutePlanRequest,
}


class Proxy(grpc.GenericRpcHandler):
    def __init__(self, port):
        self._server = grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.max_receive_message_length", -1)])
        self.refused = []

    def service(self, call):
        name = call.method.rpartition("/")[2]
        forward = self._server.unary_stream(call.method)

        def answers(request, context):
            if refusal := name in _READ and _refusal_of(_READ[name].FromString(request)):
                self.refused.append(refusal)
                context.abort(grpc.StatusCode.INTERNAL, refusal)
            try:
                yield from forward(request, metadata=[("authorization", f"Bearer {PASSWORD}")])
            except grpc.RpcError as error:
                context.set_trailing_metadata(error.trailing_metadata())
                context.abort(error.code(), error.details())

        return grpc.unary_stream_rpc_method_handler(answers)


def _refusal_of(request):
    if isinstance(request, proto.ConfigRequest):
        asked = getattr(request.operation, request.operation.WhichOneof("op_type"))
        keys = [*getattr(asked, "keys", []), *(pair.key for pair in getattr(asked, "pairs", []))]
        refused = [key for key in keys if not _OFFERED.match(key)]
        return refused and f"[CONFIG_NOT_AVAILABLE] Configuration {refused[0]} is not available."
    found = _REFUSED.search(str(request))
    return found and f"[NOT_SUPPORTED_WITH_SERVERLESS] {found[0].strip()} is not supported on serverless compute."


@contextmanager
def limiting(port):
    """Yield the proxy, whose `url` a client connects to."""
    proxy = Proxy(port)
    server = grpc.server(ThreadPoolExecutor(16), [proxy], options=[("grpc.max_receive_message_length", -1)])
    proxy.url = f"sc://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        yield proxy
    finally:
        server.stop(None)
