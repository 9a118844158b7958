package k8sprofile_test

import (
	"context"
	"fmt"

	"github.com/effect-ledger/effect/etp"
	"github.com/effect-ledger/effect/etp/k8sprofile"
)

func ExampleCluster_Action() {
	cluster := &k8sprofile.Cluster{TrustDomain: "prod.example.com", Server: "https://k8s.example.com:6443"}
	action := cluster.Action(k8sprofile.Patch{
		Key: "incident-9/scale-api", Path: "/apis/apps/v1/namespaces/shop/deployments/api",
		Operations: []k8sprofile.Operation{
			{Op: "replace", Path: "/spec/replicas", Value: 3},
			{Op: "remove", Path: "/metadata/resourceVersion"},
		},
	})

	// Give the action to etp.Gate.Do. This one is refused before the cluster is read.
	_, err := action.Prepare(context.Background(), "grant-1")
	fmt.Println(etp.Code(err))
	// Output: K8S_PATCH_IMMUTABLE_METADATA
}
