// Checks a log's note and proofs with Go's own sumdb packages, and signs a note of its own.
package main

import (
	"crypto/rand"
	"encoding/json"
	"os"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

type proof struct {
	From, Size  int64
	Start, Root tlog.Hash
	Path        []tlog.Hash
}

func main() {
	var given struct {
		Key, Note, Text        string
		Inclusion, Consistency []proof
	}
	must(json.NewDecoder(os.Stdin).Decode(&given))
	verifier, err := note.NewVerifier(given.Key)
	must(err)
	opened, err := note.Open([]byte(given.Note), note.VerifierList(verifier))
	must(err)
	holds := []bool{}
	for _, p := range given.Inclusion {
		holds = append(holds, tlog.CheckRecord(p.Path, p.Size, p.Root, p.From, p.Start) == nil)
	}
	for _, p := range given.Consistency {
		holds = append(holds, tlog.CheckTree(p.Path, p.Size, p.Root, p.From, p.Start) == nil)
	}
	private, public, err := note.GenerateKey(rand.Reader, "example.com/log")
	must(err)
	signer, err := note.NewSigner(private)
	must(err)
	signed, err := note.Sign(&note.Note{Text: given.Text}, signer)
	must(err)
	must(json.NewEncoder(os.Stdout).Encode(map[string]interface{}{
		"text": opened.Text, "others": len(opened.UnverifiedSigs), "holds": holds,
		"key": public, "note": string(signed),
	}))
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
