// Package etpcmd is the effect etp command. [Command] returns it, to be mounted.
package etpcmd

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/etp"
	"github.com/effect-ledger/effect/etp/postgres"
	"github.com/effect-ledger/effect/etp/sqlite"
	"github.com/effect-ledger/effect/internal/terminal"
)

// The exit codes are those of the other commands.
const (
	exitInternal    = 1
	exitUsage       = 2
	exitConflict    = 5
	exitIntegrity   = 6
	exitUnavailable = 7
)

// An exit is a failure that has been printed.
type exit struct {
	error
	code int
}

func (e exit) ExitCode() int { return e.code }

// Command returns effect etp. It follows a --format flag of its parent. Each
// error that has an ExitCode method has already been printed.
func Command() *cobra.Command {
	review := group("review", "Answer proposals that wait for a person",
		listCommand("List the proposals that wait for a person", etp.InReview), showCommand(),
		rulingCommand("approve", "Allow a proposal; it runs when the agent repeats it", (*etp.Store).Approve),
		rulingCommand("deny", "Deny a proposal", (*etp.Store).Deny))
	root := group("etp", "Verify, review and resolve authorized effects",
		verifyCommand(), review, listCommand("List the transactions that are not settled"), showCommand(), exportCommand(), resolveCommand(),
		rulingCommand("revoke", "Stop a transaction that has not been dispatched", (*etp.Store).Revoke))
	root.Example = `  effect etp verify bundle.json
  effect etp review list --store state/etp.db --format text
  effect etp review approve ID --store state/etp.db --by on-call --reason "order checked"`
	return root
}

func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, SilenceErrors: true, SilenceUsage: true, Args: cobra.ArbitraryArgs, RunE: func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return fail(cmd, usage("there is no command %q; see %s --help", args[0], cmd.CommandPath()))
		}
		return cmd.Help()
	}}
	cmd.AddCommand(commands...)
	return cmd
}

// An answer is a command's result in both formats.
type answer struct {
	json any
	text []string
}

// command takes the arguments that use names after the command itself.
func command(use, short string, run func(cmd *cobra.Command, args []string) (answer, error)) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, RunE: func(cmd *cobra.Command, args []string) error {
		if len(args) != strings.Count(use, " ") {
			return fail(cmd, usage("usage: %s", cmd.UseLine()))
		}
		a, err := run(cmd, args)
		if err == nil {
			err = a.print(cmd, cmd.OutOrStdout())
		}
		if err != nil {
			return fail(cmd, err)
		}
		return nil
	}}
}

// storeCommand is command with an open store.
func storeCommand(use, short string, run func(cmd *cobra.Command, store *etp.Store, args []string) (answer, error)) *cobra.Command {
	var location string
	cmd := command(use, short, func(cmd *cobra.Command, args []string) (answer, error) {
		open := sqlite.Open
		switch location = cmp.Or(location, os.Getenv("EFFECT_ETP_STORE")); {
		case location == "":
			return answer{}, usage("name the store with --store or EFFECT_ETP_STORE")
		case strings.HasPrefix(location, "postgres://"), strings.HasPrefix(location, "postgresql://"):
			open = postgres.Open
		case strings.Contains(location, "://"), strings.Contains(location, "password="):
			return answer{}, usage("the store must be a file or a postgres:// URL")
		}
		store, err := open(cmd.Context(), location, etp.StoreConfig{})
		if err != nil {
			return answer{}, err
		}
		defer store.Close()
		return run(cmd, store, args)
	})
	cmd.Flags().StringVar(&location, "store", "", "the SQLite `file`, or a postgres:// URL (default $EFFECT_ETP_STORE)")
	return cmd
}

func wantsText(cmd *cobra.Command) bool {
	format := cmd.Flag("format")
	return format != nil && format.Value.String() == "text"
}

func (a answer) print(cmd *cobra.Command, to io.Writer) error {
	var out bytes.Buffer
	lines := a.text
	if !wantsText(cmd) || lines == nil {
		e := json.NewEncoder(&out)
		e.SetEscapeHTML(false)
		if err := e.Encode(a.json); err != nil {
			return err
		}
		lines = []string{strings.TrimSuffix(out.String(), "\n")}
		out.Reset()
	}
	for _, line := range lines {
		out.WriteString(terminal.Inert(line) + "\n")
	}
	_, err := out.WriteTo(to)
	return err
}

func usage(format string, args ...any) error {
	return &etp.Error{Code: "usage", Class: effect.ErrInvalid, Message: fmt.Sprintf(format, args...)}
}

func fail(cmd *cobra.Command, err error) error {
	e, ok := errors.AsType[*etp.Error](err)
	if !ok {
		e = &etp.Error{Code: "internal", Message: err.Error()}
	}
	code := cmp.Or(map[error]int{
		effect.ErrInvalid: exitUsage, effect.ErrConflict: exitConflict, effect.ErrIntegrity: exitIntegrity, effect.ErrUnavailable: exitUnavailable,
	}[e.Class], exitInternal)
	to := cmd.OutOrStdout()
	if wantsText(cmd) {
		to = cmd.ErrOrStderr()
	}
	_ = answer{ // the exit code is all that is left to tell it by
		map[string]any{"schema": "aiwg.effect.error.v1", "exitCode": code, "error": map[string]string{"code": e.Code, "message": e.Message}},
		[]string{fmt.Sprintf("error (%s): %s", e.Code, e.Message)},
	}.print(cmd, to)
	return exit{err, code}
}
