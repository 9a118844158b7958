package sqlite_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/effect-ledger/effect/etp"
	"github.com/effect-ledger/effect/etp/sqlite"
)

func ExampleOpen() {
	dir, err := os.MkdirTemp("", "etp")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	ctx, path := context.Background(), filepath.Join(dir, "etp.db")

	_, err = sqlite.Open(ctx, path, etp.StoreConfig{})
	fmt.Println(etp.Code(err))

	store, err := sqlite.Open(ctx, path, etp.StoreConfig{Create: true})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	fmt.Println(store.Commit(ctx, etp.Task{ID: "ticket-42", Principal: "support", Objective: "Refund the order"}))
	// Output:
	// store_missing
	// <nil>
}
