"""Streams the text of a log file, whichever of Spark's codecs wrote it.

Spark's lz4, snappy and lzf files are in their Java libraries' own framing, which the command-line
tools of those names do not read.
"""

import gzip
import io
import struct
import sys
import zlib
from collections.abc import Callable, Iterator
from functools import partial

import pyarrow
import xxhash

from controller.model.units import MIB

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BLOCK_BYTES = 64 * MIB
_CHUNK_BYTES = 2**16
_LZ4_MAGIC, _LZ4_SEED, _LZ4_STORED = b"LZ4Block", 0x9747B28C, 0x10
_SNAPPY_MAGIC, _SNAPPY_HEADER_BYTES = b"\x82SNAPPY\0", 16
_LZF_MAGIC = b"ZV"


class DamageError(Exception):
    """The file cannot be read past this point."""


def chunks_of(file: io.BufferedReader) -> Iterator[bytes]:
    try:
        head = file.peek(8)
        read = next((read for magic, read in _READERS.items() if head.startswith(magic)), _chunks)
        yield from read(file)
    except EOFError:
        raise DamageError("truncated in the middle of a compressed block") from None
    except (gzip.BadGzipFile, zlib.error, zstd.ZstdError) as error:
        raise DamageError(f"damaged: {error}") from None


def _chunks(file: io.BufferedIOBase) -> Iterator[bytes]:
    # Unlike read, read1 hands over all that comes before a fault.
    return iter(partial(file.read1, _CHUNK_BYTES), b"")


def _blocks(read: Callable[[io.BufferedReader], bytes], file: io.BufferedReader) -> Iterator[bytes]:
    while file.peek(1):
        start = file.tell()
        try:
            yield read(file)
        except EOFError:
            raise DamageError(f"truncated in the block at byte {start:,}") from None
        except DamageError as error:
            raise DamageError(f"the block at byte {start:,} {error}") from None


def _take(file: io.BufferedReader, size_bytes: int) -> bytes:
    taken = file.read(_within_limit(size_bytes))
    if len(taken) < size_bytes:
        raise EOFError
    return taken


def _within_limit(size_bytes: int) -> int:
    if size_bytes > MAX_BLOCK_BYTES:
        raise DamageError(f"is damaged, or over the limit of {MAX_BLOCK_BYTES // MIB} MiB")
    return size_bytes


def _expand(codec: str, packed: bytes, size_bytes: int) -> bytes:
    try:
        return bytes(pyarrow.decompress(packed, _within_limit(size_bytes), codec))
    except OSError:
        raise DamageError("is damaged") from None


def _lz4_block(file: io.BufferedReader) -> bytes:
    magic, token, packed_bytes, size_bytes, checksum = struct.unpack("<8sBIII", _take(file, 21))
    if magic != _LZ4_MAGIC:
        raise DamageError("is damaged")
    block = _take(file, packed_bytes)
    if token & 0xF0 != _LZ4_STORED:
        block = _expand("lz4_raw", block, size_bytes)
    # lz4-java keeps only 28 bits of the hash.
    if block and xxhash.xxh32_intdigest(block, _LZ4_SEED) & 0xFFFFFFF != checksum:
        raise DamageError("has a bad checksum")
    return block


def _snappy_block(file: io.BufferedReader) -> bytes:
    head = _take(file, 4)
    if head == _SNAPPY_MAGIC[:4]:
        _take(file, _SNAPPY_HEADER_BYTES - len(head))
        return b""
    packed = _take(file, int.from_bytes(head, "big"))
    size_bytes = 0
    for place, byte in enumerate(packed[:5]):
        size_bytes |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            break
    return _expand("snappy", packed, size_bytes)


def _lzf_block(file: io.BufferedReader) -> bytes:
    magic, is_packed, packed_bytes = struct.unpack(">2s?H", _take(file, 5))
    if magic != _LZF_MAGIC:
        raise DamageError("is damaged")
    if not is_packed:
        return _take(file, packed_bytes)
    size_bytes = int.from_bytes(_take(file, 2), "big")
    block = _expand_lzf(_take(file, packed_bytes))
    if len(block) != size_bytes:
        raise DamageError("is damaged")
    return block


def _expand_lzf(packed: bytes) -> bytes:
    """A control byte starts either a run of literals or a copy of earlier output."""
    block, source = bytearray(), io.BytesIO(packed)
    while control := source.read(1):
        length, low = divmod(control[0], 32)
        if not length:
            block += source.read(low + 1)
            continue
        length += 2 + (int.from_bytes(source.read(1), "big") if length == 7 else 0)
        start = len(block) - (low << 8) - int.from_bytes(source.read(1), "big") - 1
        if start < 0:
            raise DamageError("is damaged")
        # A copy may run on into its own output.
        piece = block[start : start + length]
        block += (piece * -(-length // len(piece)))[:length]
    return bytes(block)


_READERS: dict[bytes, Callable[[io.BufferedReader], Iterator[bytes]]] = {
    b"\x28\xb5\x2f\xfd": lambda file: _chunks(zstd.ZstdFile(file)),
    b"\x1f\x8b": lambda file: _chunks(gzip.GzipFile(fileobj=file)),
    _LZ4_MAGIC: partial(_blocks, _lz4_block),
    _SNAPPY_MAGIC: partial(_blocks, _snappy_block),
    _LZF_MAGIC: partial(_blocks, _lzf_block),
}
