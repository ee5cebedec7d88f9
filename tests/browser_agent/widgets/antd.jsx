import React from "react";
import { createRoot } from "react-dom/client";
import { Button, Form, InputNumber, Select } from "antd";

const teams = Object.entries({ r: "Red", b: "Blue", g: "Green" }).map(([value, label]) => ({ value, label }));
const towns = [...Array(120)].map((_, number) => ({ value: `Town ${number}` }));
const save = (values) => fetch("/save", { method: "POST", body: JSON.stringify(values) });

createRoot(document.getElementById("root")).render(
  <Form onFinish={save} initialValues={{ team: "r" }}>
    <Form.Item label="Team" name="team"><Select options={teams} /></Form.Item>
    <Form.Item label="Town" name="town"><Select options={towns} showSearch /></Form.Item>
    <Form.Item label="Tags" name="tags"><Select options={teams} mode="multiple" /></Form.Item>
    <Form.Item label="Score" name="score"><InputNumber max={100} /></Form.Item>
    <Button htmlType="submit">Save</Button>
  </Form>,
);
