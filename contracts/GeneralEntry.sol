// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {RecordRegistry} from "./RecordRegistry.sol";

/// @title The commitment of a manifest whose kind has no function in the registries
/// @notice A transaction runs this creation code to commit one entry. It emits an event, and leaves
/// no code behind. So there is nothing to deploy or to upgrade, and every registry that was ever
/// deployed can take any kind of entry. Readers find the events by their `installation` topic.
contract GeneralEntry {
    /// @notice `id` is the hash of a manifest of this kind.
    /// @param installation The hash of the record registry's address and the sender's principal.
    event EntryCommitted(bytes32 indexed id, bytes32 indexed installation, string kind, bytes32 portfolioId);

    /// @notice The key acts for no provider of this registry, or has been replaced.
    error NotProvider(address key);

    /// @dev Reverts unless the sender may register records in `records`.
    constructor(RecordRegistry records, bytes32 id, string memory kind, bytes32 portfolioId) {
        address principal = records.principalOf(msg.sender);
        if (!records.hasRole(records.PROVIDER_ROLE(), principal)) revert NotProvider(msg.sender);
        emit EntryCommitted(id, keccak256(abi.encodePacked(records, principal)), kind, portfolioId);
        assembly ("memory-safe") {
            return(0, 0)
        }
    }
}
