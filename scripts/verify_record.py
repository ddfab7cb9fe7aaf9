"""Verify a record's bundle against a checkpoint: python verify_record.py BUNDLE CHECKPOINT

A second verifier, written from docs/formats.md with nothing but Python's standard library. It
trusts the checkpoint because you kept it, so it checks no signature.
"""

import json
import sys
from hashlib import sha256
from pathlib import Path

EVENTS = {
    "batch": "BatchRegistered(bytes32,bytes32,bytes32,bytes32,bytes32[])",
    "amendment": "BatchAmended(bytes32,bytes32,bytes32,bytes32,bytes32[],uint32[])",
    "erasure": "RecordsErased(bytes32,bytes32,bytes32[])",
    "schema": "SchemaCommitted(bytes32,bytes32,uint32)",
}


def keccak(data):
    """Keccak-256. It pads otherwise than hashlib's SHA-3."""

    def turn(word, by):
        return (word << by % 64 | word >> 64 - by % 64) & 2**64 - 1

    padded = bytearray(data + b"\x01" + bytes(-(len(data) + 1) % 136))
    padded[-1] |= 0x80
    lanes = [0] * 25
    for start in range(0, len(padded), 136):
        for i in range(17):
            lanes[i] ^= int.from_bytes(padded[start + 8 * i : start + 8 * i + 8], "little")
        register = 1
        for _ in range(24):
            parity = [
                lanes[x] ^ lanes[x + 5] ^ lanes[x + 10] ^ lanes[x + 15] ^ lanes[x + 20]
                for x in range(5)
            ]
            lanes = [
                v ^ parity[(i - 1) % 5] ^ turn(parity[(i + 1) % 5], 1) for i, v in enumerate(lanes)
            ]
            x, y, carried = 1, 0, lanes[1]
            for step in range(24):
                x, y = y, (2 * x + 3 * y) % 5
                carried, lanes[x + 5 * y] = (
                    lanes[x + 5 * y],
                    turn(carried, (step + 1) * (step + 2) // 2),
                )
            lanes = [
                v ^ ~lanes[i - i % 5 + (i + 1) % 5] & lanes[i - i % 5 + (i + 2) % 5]
                for i, v in enumerate(lanes)
            ]
            for bit in range(7):
                lanes[0] ^= (register & 1) << 2**bit - 1
                register = (register << 1 ^ (register >> 7) * 0x71) % 256
    return b"".join(lane.to_bytes(8, "little") for lane in lanes[:4])


def rlp(data):
    """The first RLP item of `data`, and the rest."""
    kind, size, start = data[0], 1, 0
    if kind >= 0x80:
        size, start = kind & 0x3F, 1
        if size > 55:
            start += size - 55
            size = int.from_bytes(data[1:start])
    payload, items = data[start : start + size], []
    while kind >= 0xC0 and payload:
        item, payload = rlp(payload)
        items.append(item)
    return items if kind >= 0xC0 else payload, data[start + size :]


def need(condition, fault):
    if not condition:
        sys.exit(f"failed: {fault}")


def tagged(kind, data):
    return f"scoretrail/{kind}/1\n".encode() + data


def receipt(root, index, proof):
    key = index.to_bytes((index.bit_length() + 7) // 8)
    path = (key if 0 < index < 0x80 else bytes([0x80 + len(key)]) + key).hex()
    for encoded in map(bytes.fromhex, proof):
        need(keccak(encoded) == root, "a receipt does not hash up to its block")
        node, _ = rlp(encoded)
        if len(node) == 17:
            root, path = node[int(path[0], 16)], path[1:]
        else:
            prefix = node[0].hex()[1 if node[0][0] & 0x10 else 2 :]
            need(path.startswith(prefix), "a receipt is another transaction's")
            root, path = node[1], path[len(prefix) :]
    need(not path, "a receipt's proof is cut short")
    return rlp(root[1:] if root[0] < 0x80 else root)[0]


def merkle_root(leaf, index, size, path):
    node, last, path = sha256(b"\0" + leaf).digest(), size - 1, [bytes.fromhex(p) for p in path]
    while last:
        if index % 2 or index < last:
            pair = (path.pop(0), node) if index % 2 else (node, path.pop(0))
            node = sha256(b"\1" + b"".join(pair)).digest()
        index, last = index // 2, last // 2
    need(not path, "a Merkle path is too long")
    return node


def array(words, place):
    start = int.from_bytes(words[place]) // 32
    return words[start + 1 : start + 1 + int.from_bytes(words[start])]


def canonical(value):
    return json.dumps(value, separators=(",", ":"), sort_keys=True).encode()


def peaks(tail):
    """The size and the hash of each full subtree of a checkpoint's log, from the left."""
    sizes = [1 << bit for bit in range(64, -1, -1) if tail["start"] >> bit & 1]
    found = list(zip(sizes, map(bytes.fromhex, tail["peaks"]), strict=True))
    for leaf in tail["leaves"]:
        found.append((1, bytes.fromhex(leaf)))
        while found[1:] and found[-2][0] == found[-1][0]:
            (size, left), (_, right) = found[-2:]
            found[-2:] = [(2 * size, sha256(b"\1" + left + right).digest())]
    return found


def require_logged(manifest, id, header, bundle, checkpoint):
    """A leaf's path leads through the peak that holds it in any earlier checkpoint."""
    place = manifest["leaf"]
    setbacks = [each for each in bundle["setbacks"] if each[0] <= manifest["block"]]
    about = [id.hex(), keccak(header).hex(), place["general"], place["records"], setbacks]
    leaf = tagged("log-leaf", sha256(canonical(checkpoint["registry"])).digest() + canonical(about))
    index = place["position"]
    for size, peak in peaks(checkpoint["tail"]):
        if index < size:
            path = place["path"][: size.bit_length() - 1]
            return need(merkle_root(leaf, index, size, path) == peak, "the log lacks a manifest")
        index -= size
    return need(False, "the checkpoint is older than the evidence")


def events(bundle, checkpoint):
    """Each manifest's kind and the words of its event, by its ID."""
    headers = {int.from_bytes(rlp(h)[0][8]): h for h in map(bytes.fromhex, bundle["headers"])}
    address = bytes.fromhex(checkpoint["registry"]["contracts"]["RecordRegistry"]["address"])
    found = {}
    for each in bundle["manifests"]:
        id = sha256(tagged(each["kind"], each["body"].encode())).digest()
        require_logged(each, id, header := headers[each["block"]], bundle, checkpoint)
        status, _, _, logs = receipt(rlp(header)[0][5], each["index"], each["receipt_proof"])
        wanted = [keccak(EVENTS[each["kind"]].encode()), id]
        data = [log[2] for log in logs if log[0] == address and log[1][:2] == wanted]
        need(status == b"\1" and data, f"the registry did not commit a {each['kind']}")
        found[id.hex()] = each["kind"], [data[0][i : i + 32] for i in range(0, len(data[0]), 32)]
    return found


def main():
    bundle, checkpoint = (json.loads(Path(name).read_bytes()) for name in sys.argv[1:])
    need(bundle["subject"] == "record" and bundle["records"], "this is not a record's bundle")
    need("tail" in checkpoint and "setbacks" in bundle, "this reads format 2 only")
    need(
        checkpoint["head"]["block"] <= bundle["checkpoint"]["head"]["block"],
        "take the checkpoint first",
    )
    found, uid = events(bundle, checkpoint), bytes.fromhex(bundle["subject_id"])
    erased = any(kind == "erasure" and uid in array(words, 0) for kind, words in found.values())
    for version, record in enumerate(bundle["records"], 1):
        (kind, words), index = found[record["batch_id"]], record["index"]
        need(kind == ("batch" if version == 1 else "amendment"), "a version is missing")
        need(index >= 0 and array(words, 2)[index] == uid, "the batch lists another UID")
        need(
            version == 1 or int.from_bytes(array(words, 3)[index]) == version,
            "a version is missing",
        )
        commitment = bytes.fromhex(record["commitment"])
        leaf = tagged("leaf", uid + version.to_bytes(4) + commitment)
        root = merkle_root(leaf, index, len(array(words, 2)), record["path"])
        need(root == words[1], "the record does not hash up to its batch")
        if record["content"] is None:
            need(erased, "the content is withheld, but not erased")
        else:
            salt = bytes.fromhex(record["salt"])
            opened = sha256(tagged("content", salt + record["content"].encode())).digest()
            need(len(salt) == 32 and opened == commitment, "the content was not committed")
    print("verified", json.dumps([record["content"] for record in bundle["records"]]))


if __name__ == "__main__":
    main()
