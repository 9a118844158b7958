package gitrepo_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/verify/gitrepo"
)

func Example() {
	dir, err := os.MkdirTemp("", "gitrepo")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	repo := &gitrepo.Repo{Dir: filepath.Join(dir, "checkout")}
	if err := exec.Command("git", "init", "--initial-branch=main", repo.Dir).Run(); err != nil {
		log.Fatal(err)
	}

	ledger, err := effect.Open(filepath.Join(dir, "ledger"), effect.Config{
		Scope:     effect.Scope{Project: "shop"},
		Key:       effect.KeyFile(filepath.Join(dir, "ledger.key")),
		Create:    true,
		Verifiers: repo.Verifiers(),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer ledger.Close()

	for range 2 {
		_, receipt, err := repo.Commit(context.Background(), ledger, gitrepo.Commit{
			Branch:     "main",
			Message:    "Release 1.4.0",
			AllowEmpty: true,
			Context:    map[string]any{"release": "1.4.0"},
		})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(receipt.Verification.Reason, "replayed:", receipt.Replayed)
	}
	// Output:
	// marker-match replayed: false
	// marker-match replayed: true
}
