// Package tamper has only tests. They edit a ledger at every line and at every
// signed member, and require the library and the command to report each edit.
package tamper
