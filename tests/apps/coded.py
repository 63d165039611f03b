"""A data converter with a payload codec."""

import zlib

from temporalio.api.common.v1 import Payload
from temporalio.converter import DataConverter, PayloadCodec


class Scrambler(PayloadCodec):
    async def encode(self, payloads):
        scrambled = (zlib.compress(each.SerializeToString())[::-1] for each in payloads)
        return [Payload(metadata={"encoding": b"scrambled"}, data=data) for data in scrambled]

    async def decode(self, payloads):
        return [Payload.FromString(zlib.decompress(each.data[::-1])) for each in payloads]


converter = DataConverter(payload_codec=Scrambler())
