package keychain

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// The exit codes of security(1), which the PowerShell scripts borrow.
const (
	exitNoEntry = 44
	exitTaken   = 45
)

// run gives a program its secret on standard input, where no process listing
// shows it. Its messages are dropped, since they may repeat that input.
func run(cmd *exec.Cmd, input []byte) ([]byte, error) {
	cmd.Stdin, cmd.WaitDelay = bytes.NewReader(input), time.Second
	out, err := cmd.Output()
	exit, ran := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return out, nil
	case !ran:
		return nil, unavailable(err)
	case exit.ExitCode() == exitNoEntry:
		return nil, errNoEntry
	case exit.ExitCode() == exitTaken:
		return nil, errTaken
	}
	return nil, fmt.Errorf("%s failed with exit code %d; the store may be locked, or closed to a session with no desktop", filepath.Base(cmd.Path), exit.ExitCode())
}

// macKeychain keeps generic passwords through security(1).
type macKeychain struct{ program string }

func (m macKeychain) open(context.Context) (vault, error) { return m, nil }

func (m macKeychain) get(ctx context.Context, service, account string) ([]byte, error) {
	return run(exec.CommandContext(ctx, m.program, "find-generic-password", "-s", service, "-a", account, "-w"), nil)
}

var securityEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func (m macKeychain) put(ctx context.Context, service, account string, secret []byte, replace bool) error {
	command := "add-generic-password"
	if replace {
		command += " -U"
	}
	command += fmt.Sprintf(` -s "%s" -a "%s" -w "%s"`+"\n", securityEscapes.Replace(service), securityEscapes.Replace(account), secret)
	_, err := run(exec.CommandContext(ctx, m.program, "-i"), []byte(command))
	return err
}

func (m macKeychain) remove(ctx context.Context, service, account string) error {
	_, err := run(exec.CommandContext(ctx, m.program, "delete-generic-password", "-s", service, "-a", account), nil)
	return err
}

// passwordVault keeps credentials in the Windows PasswordVault through
// PowerShell. The names travel in the environment, so they are never code.
type passwordVault struct{ program string }

// vaultPrelude leaves the entry in $entry, under a mutex that ends with the
// process. 0x80070490 is "element not found".
const vaultPrelude = `$ErrorActionPreference = 'Stop'
$mutex = New-Object Threading.Mutex($false, 'effect-ledger-keychain')
try { [void]$mutex.WaitOne() } catch [Threading.AbandonedMutexException] {}
$vault = [Windows.Security.Credentials.PasswordVault,Windows.Security.Credentials,ContentType=WindowsRuntime]::new()
$entry = $null
try { $entry = $vault.Retrieve($env:EFFECT_KEYCHAIN_SERVICE, $env:EFFECT_KEYCHAIN_ACCOUNT) }
catch { if ($_.Exception.GetBaseException().HResult -ne 0x80070490) { exit 1 } }
`

func (p passwordVault) open(context.Context) (vault, error) { return p, nil }

func (p passwordVault) script(ctx context.Context, service, account, script string, input []byte) ([]byte, error) {
	cmd := exec.CommandContext(ctx, p.program, "-NoLogo", "-NoProfile", "-NonInteractive", "-Command", vaultPrelude+script)
	cmd.Env = append(os.Environ(), "EFFECT_KEYCHAIN_SERVICE="+service, "EFFECT_KEYCHAIN_ACCOUNT="+account)
	return run(cmd, input)
}

func (p passwordVault) get(ctx context.Context, service, account string) ([]byte, error) {
	return p.script(ctx, service, account, `if (-not $entry) { exit 44 }; $entry.RetrievePassword(); [Console]::Out.Write($entry.Password)`, nil)
}

func (p passwordVault) put(ctx context.Context, service, account string, secret []byte, replace bool) error {
	script := `$vault.Add((New-Object Windows.Security.Credentials.PasswordCredential($env:EFFECT_KEYCHAIN_SERVICE, $env:EFFECT_KEYCHAIN_ACCOUNT, [Console]::In.ReadToEnd())))`
	if !replace {
		script = `if ($entry) { exit 45 }; ` + script
	}
	_, err := p.script(ctx, service, account, script, secret)
	return err
}

func (p passwordVault) remove(ctx context.Context, service, account string) error {
	_, err := p.script(ctx, service, account, `if ($entry) { $vault.Remove($entry) }`, nil)
	return err
}
