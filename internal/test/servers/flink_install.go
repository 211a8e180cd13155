package servers

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/tailrace-io/tailrace/internal/base/fetch"
)

const (
	flinkVersion     = "1.20"
	beamFlinkVersion = "2.77.0"
)

// installFlink returns the path of Java 17, and the folder of the job server's jars.
func installFlink(ctx context.Context) (java, jars string, err error) {
	return InstallJars(ctx, "beam-"+beamFlinkVersion+"-flink-"+flinkVersion,
		"org.apache.beam:beam-runners-flink-"+flinkVersion+":"+beamFlinkVersion)
}

// InstallJars returns the path of Java 17, and a folder that holds some group:artifact:version, their dependencies
// and a logger. The cache keeps it under name.
func InstallJars(ctx context.Context, name string, artifacts ...string) (java, jars string, err error) {
	if java, err = installJava(ctx); err != nil {
		return "", "", err
	}
	pom := `<project xmlns="http://maven.apache.org/POM/4.0.0"><modelVersion>4.0.0</modelVersion>` +
		"<groupId>io.tailrace</groupId><artifactId>jars</artifactId><version>1</version><dependencies>"
	for _, artifact := range append(artifacts, "org.slf4j:slf4j-simple:2.0.16") {
		part := strings.Split(artifact+":jar", ":")
		pom += fmt.Sprintf("<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version><type>%s</type></dependency>",
			part[0], part[1], part[2], part[3])
	}
	pom += "</dependencies></project>"
	dir, err := fetch.Once(ctx, name, func(dir string) error {
		maven, err := installMaven(ctx)
		if err != nil {
			return err
		}
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, "pom.xml"), []byte(pom), 0o644); err != nil {
			return err
		}
		repository := filepath.Join(dir, "repository")
		cmd := exec.CommandContext(ctx, maven, "--batch-mode", "--quiet", "-Dmaven.repo.local="+repository,
			"org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies",
			"-DincludeScope=runtime", "-Dmdep.prependGroupId", "-DoutputDirectory=jars")
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "JAVA_HOME="+filepath.Dir(filepath.Dir(java)))
		if _, err := fetch.Run(cmd); err != nil {
			return fmt.Errorf("fetch %s: %w", name, err)
		}
		return os.RemoveAll(repository)
	})
	return java, filepath.Join(dir, "jars"), err
}

// installJava returns the path of Java 17, in the bin folder of its home.
func installJava(ctx context.Context) (string, error) {
	if java, err := exec.LookPath("java"); err == nil {
		banner, err := fetch.Run(exec.CommandContext(ctx, java, "--version"))
		if words := strings.Fields(banner); err == nil && len(words) > 1 && strings.HasPrefix(words[1], "17") {
			return filepath.EvalSymlinks(java)
		}
	}
	dir, err := fetch.Conda(ctx, "java-17", "openjdk=17")
	if err != nil {
		return "", fmt.Errorf("%w; put micromamba, or the java of Java 17, on PATH", err)
	}
	return filepath.EvalSymlinks(filepath.Join(dir, "bin", "java"))
}

func installMaven(ctx context.Context) (string, error) {
	if maven, err := exec.LookPath("mvn"); err == nil {
		return maven, nil
	}
	dir, err := fetch.Conda(ctx, "maven-3", "maven=3", "openjdk=17")
	if err != nil {
		return "", fmt.Errorf("%w; put micromamba, or Maven's mvn, on PATH", err)
	}
	return filepath.Join(dir, "bin", "mvn"), nil
}
