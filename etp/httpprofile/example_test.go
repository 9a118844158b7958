package httpprofile_test

import (
	"context"
	"fmt"
	"net/http"

	"github.com/effect-ledger/effect/etp/httpprofile"
)

func ExampleClient_Action() {
	client := &httpprofile.Client{Origins: []string{"https://api.example.com"}}
	action := client.Action(httpprofile.Request{
		Key: "widget-42/rename", Method: http.MethodPut, URL: "https://api.example.com/widgets/42",
		Body: []byte(`{"name":"bolt"}`), ETag: `"revision-17"`,
	})

	// Give the action to etp.Gate.Do. This is what its evaluator would see.
	e, err := action.Prepare(context.Background(), "grant-1")
	fmt.Println(e.Operation, e.Target, err)
	fmt.Println(string(e.PreState))
	// Output:
	// put https://api.example.com/widgets/42 <nil>
	// {"document_type":"pre_state","exists":true,"profile":"effect-transaction/http-conditional/0.1","strong_etag":"\"revision-17\"","target":"https://api.example.com/widgets/42","version":1}
}
