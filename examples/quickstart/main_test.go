package main

import (
	"os"
	"testing"
)

// The demo starts its own executable as the agent, which here is the test binary.
func TestMain(m *testing.M) {
	if os.Getenv(dirVariable) != "" {
		main()
		return
	}
	m.Run()
}

func Example() {
	main()
	// Output:
	// 1. The agent pays order 1001, and is killed before it hears the answer.
	//    service: committed payment-1
	// 2. The agent restarts, and runs the same code again.
	//    agent: got payment-1 for 4200 cents (sent again: false, seen at the service: true)
	// 3. Payment requests that the service saw: 1
	// 4. The ledger verifies: 5 signed records.
}
