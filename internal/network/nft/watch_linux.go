package nft

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/nftables"
	"k8s.io/apimachinery/pkg/util/wait"
)

// Watch tells of each Removal in the caller's network namespace until ctx ends.
// Where the kernel has dropped events, as it does when there are many, it tells of an empty one.
func Watch(ctx context.Context, tell func(Removal)) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		monitor := nftables.NewMonitor(nftables.WithMonitorObject(nftables.MonitorObjectTables))
		transactions, err := new(nftables.Conn).AddGenerationalMonitor(monitor)
		if err != nil {
			return
		}
		defer monitor.Close()
		defer context.AfterFunc(ctx, func() { _ = monitor.Close() })()
		for transaction := range transactions {
			if removal := removalBy(transaction); ctx.Err() == nil && (len(removal.Deleted) > 0 || transaction.GeneratedBy.Error != nil) {
				tell(removal)
			}
		}
	}, time.Second)
}

func removalBy(transaction *nftables.MonitorEvents) Removal {
	removal := Removal{By: "a process"}
	if generation, ok := transaction.GeneratedBy.Data.(*nftables.GenMsg); ok && generation != nil {
		removal.By = fmt.Sprintf("%s (process %d)", generation.ProcComm, generation.ProcPID)
	}
	for _, change := range transaction.Changes {
		table, ok := change.Data.(*nftables.Table)
		if !ok || table == nil {
			continue
		}
		removal.Gone = slices.DeleteFunc(removal.Gone, func(name string) bool { return name == table.Name })
		if change.Type == nftables.MonitorEventTypeDelTable {
			removal.Gone = append(removal.Gone, table.Name)
			if !slices.Contains(removal.Deleted, table.Name) {
				removal.Deleted = append(removal.Deleted, table.Name)
			}
		}
	}
	return removal
}
