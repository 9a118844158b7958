package main

import (
	"log"
	"os"
)

func Example() {
	dir, err := os.MkdirTemp("", "minimal")
	if err == nil {
		err = os.Chdir(dir)
	}
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	main()
	main()
	// Output:
	// sending the invoice
	// completed replayed: false
	// completed replayed: true
}
