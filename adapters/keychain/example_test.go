package keychain_test

import (
	"fmt"
	"log"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/adapters/keychain"
)

// The effect command uses the same entry, so it can write this ledger too.
func Example() {
	scope := effect.Scope{Project: "shop"}
	l, err := effect.Open("ledger", effect.Config{Scope: scope, Key: keychain.New(keychain.Service, keychain.Account(scope)), Create: true})
	if err != nil {
		log.Fatal(err)
	}
	defer l.Close()
}

func ExampleAccount() {
	fmt.Println(keychain.Account(effect.Scope{Project: "shop"}))
	// Output: ledger/local/shop/delivery
}
