package etpcmd

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/etp"
)

func verifyCommand() *cobra.Command {
	cmd := command("verify FILE", "Check a bundle's records, links and times", func(cmd *cobra.Command, args []string) (answer, error) {
		data, err := readBundle(cmd, args[0])
		if err != nil {
			return answer{}, usage("%v", err)
		}
		_, s, err := etp.Verify(data)
		if e, ok := errors.AsType[*etp.Error](err); ok {
			return answer{}, &etp.Error{Code: e.Code, Class: effect.ErrIntegrity, Message: e.Message}
		}
		return summary(s), err
	})
	cmd.Long = cmd.Short + `, and print its hashes and state.
FILE is - for standard input. This proves structure, not who wrote it.
A bundle that fails exits with 6, and the protocol's error code.`
	return cmd
}

// readBundle stops one byte past the limit, and drops a byte order mark.
func readBundle(cmd *cobra.Command, path string) ([]byte, error) {
	r := cmd.InOrStdin()
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		r = f
	}
	data, err := io.ReadAll(io.LimitReader(r, etp.MaxSize+1))
	if err != nil || len(data) > etp.MaxSize {
		return data, err
	}
	// The decoder would mend invalid UTF-8 after a UTF-8 mark, which must be refused.
	if rest, ok := bytes.CutPrefix(data, []byte("\uFEFF")); ok {
		return rest, nil
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return data, err
}

// summary has the members of the protocol's verifier result.
func summary(s etp.Summary) answer {
	members := map[string]any{"state": s.State, "reconciliation_hashes": append([]string{}, s.ReconciliationHashes...)}
	a := answer{json: members}
	for _, record := range [][2]string{
		{"commitment", s.CommitmentHash}, {"proposal", s.ProposalHash}, {"decision", s.DecisionHash}, {"grant", s.GrantHash}, {"receipt", s.ReceiptHash},
	} {
		if members[record[0]+"_hash"] = nil; record[1] != "" {
			members[record[0]+"_hash"] = record[1]
		}
		a.row(record[0], cmp.Or(record[1], "none"))
	}
	for _, hash := range s.ReconciliationHashes {
		a.row("reconciliation", hash)
	}
	a.row("state", string(s.State))
	return a
}

func (a *answer) row(name, value string) {
	a.text = append(a.text, fmt.Sprintf("%-16s%s", name, value))
}
