package mcptool_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/adapters/mcptool"
	"github.com/effect-ledger/effect/adapters/tool"
	"github.com/effect-ledger/effect/effecttest"
)

const asServer = "MCPTOOL_TEST_SERVER"

func TestMain(m *testing.M) {
	if os.Getenv(asServer) != "" {
		log.Fatal(serve(os.Args[1], os.Args[2], os.Args[3], os.Args[4]))
	}
	m.Run()
}

// refunds reads the target: a file with one effect ID a line.
func refunds(dir string) []string {
	return strings.Fields(string(must(os.ReadFile(filepath.Join(dir, "refunds")))))
}

// serve is the server's process. It kills itself when a call reaches killAt.
func serve(dir, transport, guard, killAt string) error {
	reach := func(point string) {
		if point == killAt {
			_ = must(os.FindProcess(os.Getpid())).Kill()
			time.Sleep(time.Hour)
		}
	}
	server := mcp.NewServer(implementation, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "refund"}, func(ctx context.Context, _ *mcp.CallToolRequest, _ refund) (*mcp.CallToolResult, receipt, error) {
		reach("before the effect")
		id, _ := effect.Current(ctx)
		all := append(refunds(dir), "id:"+string(id))
		err := os.WriteFile(filepath.Join(dir, "refunds"), []byte(strings.Join(all, "\n")), 0o600)
		reach("after the effect")
		return nil, receipt{len(all)}, err
	})
	verifier := tool.Verifier()
	if guard == "verifier" {
		info := effect.VerifierInfo{Kind: tool.DefaultKind, Version: "1.0.0", CanReportAbsent: true}
		verifier = effect.VerifierFunc(info, func(_ context.Context, req effect.VerifyRequest) (effect.Observation, error) {
			if i := slices.Index(refunds(dir), "id:"+string(req.ID)); i >= 0 {
				return effect.Observation{Result: effect.Present, Reason: effect.MarkerMatch, Value: receipt{i + 1}}, nil
			}
			return effect.NotFound(nil), nil
		})
	}
	if guard != "none" {
		ledger := must(effect.Open(filepath.Join(dir, "ledger"), effect.Config{
			Scope: effect.Scope{Project: "shop"}, Key: effect.KeyFile(filepath.Join(dir, "key")), Create: true, Verifiers: []effect.EffectVerifier{verifier},
		}))
		must(ledger.Verify(context.Background()))
		server.AddReceivingMiddleware(mcptool.Server(ledger, mcptool.SingleUser, byOrder))
	}
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			if method == "tools/call" {
				defer reach("before the response")
			}
			return next(ctx, method, req)
		}
	})
	if transport == "stdio" {
		return server.Run(context.Background(), &mcp.StdioTransport{})
	}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	fmt.Println(listener.Addr())
	return http.Serve(listener, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: transport == "stateless-http"}))
}

// callOnce starts a server, makes one call, and waits for the server to end.
func callOnce(t *testing.T, client *mcp.Client, dir, transport, guard, killAt string) (*mcp.CallToolResult, error) {
	ctx, cancel := context.WithTimeout(tool.WithOperation(t.Context(), "ticket-7", "user-1"), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, must(os.Executable()), dir, transport, guard, killAt)
	cmd.Env = append(os.Environ(), asServer+"=1")
	var way mcp.Transport = &mcp.CommandTransport{Command: cmd}
	if transport != "stdio" {
		out := must(cmd.StdoutPipe())
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		defer func() { cancel(); _ = cmd.Wait() }()
		way = &mcp.StreamableClientTransport{Endpoint: "http://" + strings.TrimSpace(must(bufio.NewReader(out).ReadString('\n'))), MaxRetries: -1}
	}
	session := must(client.Connect(ctx, way, nil))
	defer session.Close()
	return session.CallTool(ctx, &mcp.CallToolParams{Name: "refund", Arguments: refund{"A", 5}})
}

func TestAServerKilledMidCall(t *testing.T) {
	for _, transport := range []string{"stdio", "http", "stateless-http"} {
		for _, c := range []struct {
			client, server, killAt string
			want                   tool.Outcome
			refunds                int
		}{
			{"forward", "verifier", "after the effect", tool.AlreadyDone, 1},
			{"forward", "word", "before the response", tool.AlreadyDone, 1},
			{"forward", "word", "after the effect", tool.Unknown, 1},
			{"forward", "verifier", "before the effect", tool.Unknown, 0},
			{"ledger that asks again", "verifier", "after the effect", tool.AlreadyDone, 1},
			{"ledger", "none", "after the effect", tool.Unknown, 1},
			// With no ledger on either side, the same kill does refund twice.
			{"forward", "none", "after the effect", "", 2},
		} {
			t.Run(fmt.Sprintf("%s/client=%s,server=%s,%s", transport, c.client, c.server, c.killAt), func(t *testing.T) {
				t.Parallel()
				dir, client := t.TempDir(), mcp.NewClient(implementation, nil)
				must(0, os.WriteFile(filepath.Join(dir, "refunds"), nil, 0o600))
				switch c.client {
				case "forward":
					client.AddSendingMiddleware(mcptool.Forward())
				case "ledger":
					client.AddSendingMiddleware(mcptool.Client(effecttest.Open(t, tool.Verifier()), "shop"))
				default:
					client.AddSendingMiddleware(mcptool.Client(effecttest.Open(t, tool.Verifier()), "shop", mcptool.EveryTool(tool.With(effect.TargetDeduplicates(time.Hour)))))
				}
				_, err := callOnce(t, client, dir, transport, c.server, c.killAt)
				if err == nil || errors.Is(err, effect.ErrUnknown) == (c.client == "forward") {
					t.Fatalf("the killed call returned %v", err)
				}
				res, err := callOnce(t, client, dir, transport, c.server, "")
				if err != nil || mcptool.Outcome(res) != c.want || len(refunds(dir)) != c.refunds {
					t.Fatalf("the retry gave %+v, %v, with refunds %v", res, err, refunds(dir))
				}
				if c.want == tool.AlreadyDone && (fmt.Sprint(res.StructuredContent) != "map[number:1]" || !strings.HasPrefix(text(res), `{"number":1}`)) {
					t.Errorf("the retry has %v and %q, not the first result", res.StructuredContent, text(res))
				}
			})
		}
	}
}
