import React from "react";
import { createRoot } from "react-dom/client";
import { Autocomplete, Button, MenuItem, TextField } from "@mui/material";

const teams = Object.entries({ r: "Red", b: "Blue", g: "Green" }).map(([value, label]) => (
  <MenuItem key={value} value={value}>{label}</MenuItem>
));
const towns = [...Array(120)].map((_, number) => `Town ${number}`);

function App() {
  const [values, setValues] = React.useState({ team: "r", town: null, tags: [], score: "" });
  const set = (name, value) => setValues({ ...values, [name]: value });
  const bind = (name) => ({ name, value: values[name], onChange: (event) => set(name, event.target.value) });
  const save = (event) => {
    event.preventDefault();
    fetch("/save", { method: "POST", body: JSON.stringify(values) });
  };
  return (
    <form onSubmit={save}>
      <TextField select label="Team" {...bind("team")}>{teams}</TextField>
      <Autocomplete
        options={towns}
        onChange={(_, town) => set("town", town)}
        renderInput={(props) => <TextField {...props} label="Town" />}
      />
      <TextField select label="Tags" slotProps={{ select: { multiple: true } }} {...bind("tags")}>{teams}</TextField>
      <TextField label="Score" {...bind("score")} onBlur={() => set("score", Math.min(100, values.score))} />
      <Button type="submit">Save</Button>
    </form>
  );
}

createRoot(document.getElementById("root")).render(<App />);
