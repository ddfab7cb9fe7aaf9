// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {AccessControl} from "@openzeppelin/contracts/access/AccessControl.sol";
import {ECDSA} from "@openzeppelin/contracts/utils/cryptography/ECDSA.sol";

/// @title Accounts whose keys can be replaced
/// @notice Roles and records belong to a principal, which is named by the address of its first key.
abstract contract Principals is AccessControl {
    /// @dev What a replaced key acts as. Nobody has this address's key, and it has no role.
    address private constant RETIRED = address(1);

    mapping(address key => address principal) private _principals;

    /// @notice `key` now acts for `principal`, and the key that sent this no longer does.
    event KeyRotated(bytes32 indexed id, address indexed principal, address indexed key);

    /// @notice The key is the caller's own, or has been part of a rotation before.
    error KeyInUse(address key);
    /// @notice The new key has not signed its consent to act for this principal.
    error NoConsent(address key);

    /// @notice The principal for which `key` acts.
    function principalOf(address key) public view returns (address) {
        address principal = _principals[key];
        return principal == address(0) ? key : principal;
    }

    /// @dev Reverts unless `consent` is the new key's signature, so that nobody can take over
    /// another's key, or hand over to one that nobody holds.
    function _rotateKey(bytes32 id, address key, bytes calldata consent) internal {
        address principal = _msgSender();
        if (_principals[key] != address(0) || key == msg.sender) revert KeyInUse(key);
        bytes32 digest = keccak256(abi.encodePacked("scoretrail/consent/1\n", block.chainid, address(this), principal));
        if (ECDSA.recover(digest, consent) != key) revert NoConsent(key);
        _principals[msg.sender] = RETIRED;
        _principals[key] = principal;
        emit KeyRotated(id, principal, key);
    }

    function _msgSender() internal view override returns (address) {
        return principalOf(msg.sender);
    }
}
