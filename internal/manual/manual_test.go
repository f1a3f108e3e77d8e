package manual

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/yaml"
	kubernetes "k8s.io/client-go/kubernetes/scheme"

	"github.com/muster/muster/api"
)

const root = "../.."

var (
	hereDocument = regexp.MustCompile(`(?ms)<<'?EOF'?[^\n]*\n(.*?)^EOF$`)
	link         = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)$`)
)

func readPages(t *testing.T) map[string]string {
	pages, err := Pages(root)
	if err != nil || pages["README.md"] == "" {
		t.Fatalf("no README.md: %v", err)
	}
	return pages
}

// validate returns how many of the YAML documents are of a kind that Muster or Kubernetes has, and what is wrong with those.
func validate(documents string) (known int, problems error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(api.AddToScheme(scheme), kubernetes.AddToScheme(scheme)); err != nil {
		return 0, err
	}
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	reader := yaml.NewYAMLReader(bufio.NewReader(strings.NewReader(documents)))
	for {
		document, err := reader.Read()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				problems = errors.Join(problems, err)
			}
			return known, problems
		}
		var head metav1.TypeMeta
		if err := yaml.Unmarshal(document, &head); err != nil {
			problems = errors.Join(problems, err)
		}
		if !strings.HasPrefix(head.APIVersion, "muster") && !scheme.IsVersionRegistered(head.GroupVersionKind().GroupVersion()) {
			continue
		}
		known++
		object, _, err := decoder.Decode(document, nil, nil)
		if checked, ok := object.(interface{ Validate() field.ErrorList }); ok && err == nil {
			if named, _ := meta.Accessor(object); named.GetNamespace() == "" && (head.Kind == "Cluster" || head.Kind == "App") {
				named.SetNamespace(metav1.NamespaceDefault)
			}
			err = checked.Validate().ToAggregate()
		}
		if err != nil {
			problems = errors.Join(problems, fmt.Errorf("%s: %w", head.Kind, err))
		}
	}
}

func TestValidateFindsFaults(t *testing.T) {
	const cluster = "apiVersion: muster.dev/v1\nkind: Cluster\nmetadata: {name: a}\nspec: {controlPlane: {count: 1}}\n"
	for old, faulty := range map[string]string{"count: 1": "count: 2", "1}}": "1, colour: red}}", "Cluster": "Clutser", "/v1": "/v2", "{name: a}": "{name: a"} {
		if _, err := validate(cluster + "---\n" + strings.Replace(cluster, old, faulty, 1)); err == nil {
			t.Errorf("%q passed", faulty)
		}
	}
}

func TestExamplesAreValid(t *testing.T) {
	total := 0
	err := filepath.WalkDir(filepath.Join(root, "examples"), func(path string, entry fs.DirEntry, err error) error {
		// A chart's templates are not YAML until Helm has filled them in.
		if err != nil || filepath.Ext(path) != ".yaml" || filepath.Base(filepath.Dir(path)) == "templates" {
			return err
		}
		content, err := os.ReadFile(path)
		known, problems := validate(string(content))
		if total += known; problems != nil {
			t.Errorf("%s: %v", path, problems)
		}
		return err
	})
	if err != nil || total == 0 {
		t.Errorf("found %d manifests: %v", total, err)
	}
}

func TestManifestsInPagesAreValid(t *testing.T) {
	total := 0
	for path, page := range readPages(t) {
		texts := Blocks(page, "yaml")
		for _, match := range hereDocument.FindAllStringSubmatch(page, -1) {
			texts = append(texts, match[1])
		}
		for _, text := range texts {
			// Pages show parts of a Cluster's spec by themselves.
			if !strings.Contains(text, "apiVersion:") && strings.HasPrefix(text, "spec:") {
				if err := fitsASpec(text); err != nil {
					t.Errorf("%s: %v\n%s", path, err, text)
				}
			} else if strings.Contains(text, "apiVersion:") {
				known, problems := validate(text)
				if total += known; problems != nil {
					t.Errorf("%s: %v\n%s", path, problems, text)
				}
			}
		}
	}
	if total == 0 {
		t.Error("found no manifest")
	}
}

// fitsASpec fails unless some kind has all of a fragment's fields.
func fitsASpec(fragment string) (problems error) {
	for _, object := range []runtime.Object{&api.Cluster{}, &api.App{}, &api.Host{}, &api.Pool{}, &api.Tenant{}, &api.SiteConfig{}} {
		err := yaml.UnmarshalStrict([]byte(fragment), object)
		if err == nil {
			return nil
		}
		problems = errors.Join(problems, fmt.Errorf("as a %T: %w", object, err))
	}
	return problems
}

func TestLinksLeadSomewhere(t *testing.T) {
	for path, page := range readPages(t) {
		for _, match := range link.FindAllStringSubmatch(Prose(page), -1) {
			target := filepath.Join(root, path)
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(target), match[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s, which is not there", path, match[1])
				continue
			}
			content, _ := os.ReadFile(target)
			headings := heading.FindAllStringSubmatch(Prose(string(content)), -1)
			if match[2] != "" && !slices.ContainsFunc(headings, func(h []string) bool { return Anchor(h[1]) == match[2] }) {
				t.Errorf("%s links to %s#%s, which has no such heading", path, match[1], match[2])
			}
		}
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	pages := readPages(t)
	for path := range pages {
		name, inManual := strings.CutPrefix(path, "docs/")
		if inManual && name != "README.md" && !strings.Contains(pages["docs/README.md"], "]("+name+")") {
			t.Errorf("docs/README.md does not link to %s", name)
		}
	}
}
