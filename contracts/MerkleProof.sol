// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

/// @title Inclusion proofs for RFC 9162 Merkle trees over SHA-256
library MerkleProof {
    /// @notice Whether `path` leads from leaf number `index` of `size` leaves to `root`.
    /// @param leafHash The leaf's hash, with the 0x00 prefix already applied.
    function includes(
        bytes32 root,
        uint256 size,
        uint256 index,
        bytes32 leafHash,
        bytes32[] calldata path
    ) internal pure returns (bool) {
        if (index >= size) return false;
        bytes32 node = leafHash;
        uint256 used;
        for (uint256 last = size - 1; last > 0; last >>= 1) {
            // The last node of a level has no sibling when it is a left child.
            if (index & 1 == 1 || index < last) {
                if (used == path.length) return false;
                bytes32 sibling = path[used++];
                node = index & 1 == 1 ? _parent(sibling, node) : _parent(node, sibling);
            }
            index >>= 1;
        }
        return used == path.length && node == root;
    }

    function _parent(bytes32 left, bytes32 right) private pure returns (bytes32) {
        return sha256(abi.encodePacked(bytes1(0x01), left, right));
    }
}
