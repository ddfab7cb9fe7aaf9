"""Encodings, IDs, trees and manifests. Nothing here does I/O."""
