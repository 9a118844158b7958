package postgres_test

import (
	"context"
	"log"
	"os"

	"github.com/effect-ledger/effect/etp"
	"github.com/effect-ledger/effect/etp/postgres"
)

func ExampleOpen() {
	ctx := context.Background()
	store, err := postgres.Open(ctx, os.Getenv("DATABASE_URL"), etp.StoreConfig{Create: true})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	if err := store.Commit(ctx, etp.Task{ID: "ticket-42", Principal: "support", Objective: "Refund the order"}); err != nil {
		log.Print(err)
	}
}
