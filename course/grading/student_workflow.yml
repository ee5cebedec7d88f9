# Grades a student's agent on each push. Copy this file to .github/workflows/grade.yml in the student's
# repository. It needs no key, because the model is scripted.
name: Grade
on: [push]
permissions:
  contents: read
env:
  COURSE: OWNER/agent-smith # the repository that your class cloned the course from
  LESSONS: 1-3 # the lessons that are due so far; 1-15 is all of them
jobs:
  grade:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          path: build
      - uses: actions/checkout@v4
        with:
          repository: ${{ env.COURSE }}
          path: course
      - run: pipx install uv
      - name: Install the Python that the build asks for
        run: uv python install
        working-directory: build
      - name: Grade
        run: uv run --extra openai python -m course grade ../build --lessons "$LESSONS" --output ../marks
        working-directory: course
      - name: Show the feedback on the run's page
        if: ${{ !cancelled() }}
        run: cat marks/feedback/build.md >> "$GITHUB_STEP_SUMMARY"
