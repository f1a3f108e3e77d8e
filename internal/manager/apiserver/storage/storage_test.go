package storage_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/apis/example"
	k8sstorage "k8s.io/apiserver/pkg/storage"
	suite "k8s.io/apiserver/pkg/storage/testing"

	"github.com/muster/muster/internal/manager/apiserver/storage"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/store"
)

var pods = store.NewTable[example.Pod](store.Kind{Name: "pods"})

func open(t *testing.T, backend *memkv.Backend) *storage.Storage {
	records, err := store.Open(t.Context(), backend, store.Options{Kinds: []*store.Kind{pods.Kind}, Key: make([]byte, store.KeySize)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(records.Close)
	return &storage.Storage{Store: records, Kind: pods.Kind}
}

// TestKubernetesSuite runs the cases of k8s.io/apiserver's own suite that need no etcd, watch cache, transformer or expiry,
// and do not store an object under another name than its own.
func TestKubernetesSuite(t *testing.T) {
	type check = func(context.Context, *testing.T, k8sstorage.Interface)
	unCounted := func(run func(context.Context, *testing.T, k8sstorage.Interface, suite.CallsValidation)) check {
		return func(ctx context.Context, t *testing.T, s k8sstorage.Interface) { run(ctx, t, s, nil) }
	}
	for name, run := range map[string]check{
		"Create": func(ctx context.Context, t *testing.T, s k8sstorage.Interface) {
			suite.RunTestCreate(ctx, t, s, func(context.Context, *testing.T, string) {})
		},
		"CreateWithKeyExist":                  suite.RunTestCreateWithKeyExist,
		"Get":                                 suite.RunTestGet,
		"UnconditionalDelete":                 suite.RunTestUnconditionalDelete,
		"ConditionalDelete":                   suite.RunTestConditionalDelete,
		"DeleteWithConflict":                  suite.RunTestDeleteWithConflict,
		"DeleteWithSuggestionAndConflict":     suite.RunTestDeleteWithSuggestionAndConflict,
		"DeleteWithSuggestionOfDeletedObject": suite.RunTestDeleteWithSuggestionOfDeletedObject,
		"PreconditionalDeleteWithSuggestion":  suite.RunTestPreconditionalDeleteWithSuggestion,
		"GetListRecursivePrefix":              suite.RunTestGetListRecursivePrefix,
		"ListContinuation":                    unCounted(suite.RunTestListContinuation),
		"ListContinuationWithFilter":          unCounted(suite.RunTestListContinuationWithFilter),
		"ListPaginationRareObject":            unCounted(suite.RunTestListPaginationRareObject),
		"ListPaging":                          suite.RunTestListPaging,
		"NamespaceScopedList":                 suite.RunTestNamespaceScopedList,
		"Watch":                               suite.RunTestWatch,
		"DeleteTriggerWatch":                  suite.RunTestDeleteTriggerWatch,
		"WatchFromNonZero":                    suite.RunTestWatchFromNonZero,
		"DelayedWatchDelivery":                suite.RunTestDelayedWatchDelivery,
		"WatchContextCancel":                  suite.RunTestWatchContextCancel,
		"WatchDeleteEventObjectHaveLatestRV":  suite.RunTestWatchDeleteEventObjectHaveLatestRV,
		"ClusterScopedWatch":                  suite.RunTestClusterScopedWatch,
		"NamespaceScopedWatch":                suite.RunTestNamespaceScopedWatch,
		"WatchSemantics":                      suite.RunWatchSemantics,
		"WatchSemanticInitialEventsExtended":  suite.RunWatchSemanticInitialEventsExtended,
		"WatchListMatchSingle":                suite.RunWatchListMatchSingle,
	} {
		t.Run(name, func(t *testing.T) { run(t.Context(), t, open(t, memkv.New())) })
	}
}

func write(t *testing.T, s *storage.Storage, put []string, remove ...string) {
	t.Helper()
	if err := s.Store.Update(t.Context(), func(tx *store.Tx) error {
		for _, name := range remove {
			pods.Delete(tx, name)
		}
		for _, name := range put {
			_ = pods.Put(tx, &example.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Generation: int64(tx.Revision())}}) // A failure dooms tx.
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
}

func TestPagesShowTheRevisionOfTheFirst(t *testing.T) {
	s := open(t, memkv.New())
	write(t, s, []string{"a", "c", "e", "g", "i"})
	options := k8sstorage.ListOptions{Recursive: true, Predicate: k8sstorage.Everything}
	options.Predicate.Limit = 2
	var got []string
	for more := true; more; {
		var page example.PodList
		if err := s.GetList(t.Context(), "/pods", options, &page); err != nil {
			t.Fatal(err)
		}
		for _, pod := range page.Items {
			got = append(got, pod.Name+pod.ResourceVersion)
		}
		options.Predicate.Continue, more = page.Continue, page.Continue != ""
		write(t, s, []string{"d", "g", "z"}, "e", "i")
	}
	if want := []string{"a2", "c3", "e4", "g5", "i6"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestARevisionBeforeTheHistoryIsGone(t *testing.T) {
	backend := memkv.New()
	write(t, open(t, backend), []string{"a", "b"})
	restarted := open(t, backend)
	options := k8sstorage.ListOptions{Recursive: true, Predicate: k8sstorage.Everything, ResourceVersion: "2"}
	watcher, err := restarted.Watch(t.Context(), "/pods", options)
	if err != nil {
		t.Fatal(err)
	}
	if event := <-watcher.ResultChan(); !apierrors.IsResourceExpired(apierrors.FromObject(event.Object)) {
		t.Errorf("the watch sent %+v", event)
	}
	options.ResourceVersionMatch = metav1.ResourceVersionMatchExact
	if err := restarted.GetList(t.Context(), "/pods", options, &example.PodList{}); !apierrors.IsResourceExpired(err) {
		t.Errorf("the list gave %v", err)
	}
}

func TestAQuietWatchKeepsUpByBookmarks(t *testing.T) {
	s := open(t, memkv.New())
	options := k8sstorage.ListOptions{Predicate: k8sstorage.Everything}
	options.Predicate.AllowWatchBookmarks = true
	watcher, err := s.Watch(t.Context(), "/pods/quiet", options)
	if err != nil {
		t.Fatal(err)
	}
	for i := range 1000 {
		write(t, s, []string{fmt.Sprint(i)})
	}
	event := <-watcher.ResultChan()
	if revision, _ := strconv.Atoi(event.Object.(*example.Pod).ResourceVersion); event.Type != "BOOKMARK" || revision != 1001 {
		t.Errorf("got %+v", event)
	}
}

func TestAPanicInAdmissionIsAnInternalErrorOfThatWriteAlone(t *testing.T) {
	s := open(t, memkv.New())
	s.Admit = func(_ context.Context, _ *store.Tx, _, after store.Object) error {
		if after.GetName() == "bad" {
			panic("a rule has a bug")
		}
		return nil
	}
	create := func(name string) error {
		return s.Create(t.Context(), "/pods/"+name, &example.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}}, nil, 0)
	}
	if err := create("bad"); !apierrors.IsInternalError(err) || !strings.Contains(err.Error(), "a rule has a bug") {
		t.Errorf("the write gave %v", err)
	}
	if err := create("good"); err != nil || pods.Get(s.Store.Snapshot(), "bad") != nil {
		t.Errorf("the next write gave %v", err)
	}
}
